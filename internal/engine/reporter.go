package engine

import (
	"maps"
	"math/rand/v2"
	"time"
)

const reportInterval = 250 * time.Millisecond

// lineQueue takes lines to a keyheat. A line that finds it full is dropped.
type lineQueue chan outgoingLine

// outgoingLine is a line, and the commands that go unreported if it is lost.
type outgoingLine struct {
	text []byte
	ops  int64
}

func newLineQueue() lineQueue { return make(lineQueue, 4) }

// lineRequest asks for lines through a queue, or with no length for no more.
type lineRequest struct {
	queue            lineQueue
	length, interval time.Duration
	maxBytes         int
	// lost is the commands whose lines never left the queue, since the last request.
	lost int64
}

// subscription is a lineRequest in force, with what has been counted for its next line.
type subscription struct {
	lineRequest
	counts            *counts
	since, due, until Instant
}

// Reporter turns the counts into lines for the tap. It has the Counter count only while somebody wants them.
type Reporter struct {
	*shared
	counter  *Counter
	status   status
	requests chan lineRequest

	// The rest belongs to the goroutine of run.
	subscriptions map[lineQueue]*subscription
	latest        *counts
	promoter      *promoter
}

func newReporter(s *shared, counter *Counter, rules *Rules, t *tracker) *Reporter {
	return &Reporter{
		shared: s, counter: counter, status: status{s, rules, t}, requests: make(chan lineRequest),
		subscriptions: map[lineQueue]*subscription{}, latest: newCounts(), promoter: newPromoter(s, rules),
	}
}

func (r *Reporter) request(request lineRequest) {
	select {
	case r.requests <- request:
	case <-r.tasks.ctx.Done():
	}
}

func (r *Reporter) run() {
	tap := newLineQueue()
	defer close(tap)
	if r.config.Tap.Addr != "" {
		r.tasks.Go((&tapClient{r.shared, r, tap}).run)
	}
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		r.counter.on.Store(len(r.subscriptions) > 0 || r.config.PromoteAbove > 0)
		select {
		case request := <-r.requests:
			r.subscribe(request)
		case <-ticker.C:
			r.collect()
			for _, s := range r.subscriptions {
				if Now() > s.due-reportInterval/2 {
					r.send(s)
				}
			}
			maps.DeleteFunc(r.subscriptions, func(_ lineQueue, s *subscription) bool { return Now() > s.until })
		case <-r.tasks.ctx.Done():
			r.counter.on.Store(false)
			if s := r.subscriptions[tap]; s != nil {
				r.collect()
				r.send(s)
			}
			return
		}
	}
}

func (r *Reporter) subscribe(request lineRequest) {
	s := r.subscriptions[request.queue]
	switch {
	case request.length <= 0:
		delete(r.subscriptions, request.queue)
		return
	case s == nil:
		r.collect()
		// A fleet that is asked all at once must not answer all at once.
		s = &subscription{counts: newCounts(), since: Now(), due: Now() + reportInterval + rand.N(request.interval-reportInterval+1)}
		r.subscriptions[request.queue] = s
	}
	s.counts.dropped += request.lost
	s.lineRequest = request
	// One keyheat's brief question must not cut another's invitation short.
	s.until = max(s.until, Now()+request.length)
}

func (r *Reporter) collect() {
	r.latest.reset()
	r.counter.drain(r.latest)
	r.collectLocalReads()
	for _, s := range r.subscriptions {
		s.counts.add(r.latest)
	}
	r.promoter.observe(r.latest)
}

// collectLocalReads adds the reads that reached no server, under the node that was spared them.
func (r *Reporter) collectLocalReads() {
	for range len(r.counter.hits) {
		hits := <-r.counter.hits
		r.addLocal(hits.Key, hits.count.Swap(0), 0)
	}
	for name, key := range r.keys.Table() {
		local, shed := key.local.Load(), key.shed.Load()
		r.addLocal(name, local-key.reportedLocal, shed-key.reportedShed)
		key.reportedLocal = local
		key.reportedShed = shed
	}
}

func (r *Reporter) addLocal(name string, local, shed int64) {
	if local+shed == 0 || !r.counter.IsOn() {
		return
	}
	if server, err := r.aux.For(r.tasks.ctx, name); err == nil {
		k := r.latest.key(server.node, server.DB(), name, float64(local+shed))
		k.Local += local
		k.Shed += shed
	}
}

func (r *Reporter) send(s *subscription) {
	at := Now()
	r.identifyNodes(s.counts)
	line := outgoingLine{r.status.lineWithCounts(s.counts, at-s.since, s.maxBytes), s.counts.dropped + s.counts.totalOps()}
	s.counts.reset()
	if !TrySend(s.queue, line) {
		s.counts.dropped = line.ops
	}
	s.since = at
	s.due = at + s.interval
}

// identifyNodes waits a moment for those that have never been asked who they are.
func (r *Reporter) identifyNodes(c *counts) {
	var pending []chan struct{}
	for _, node := range c.nodes() {
		if first := node.identify(r.tasks); first != nil {
			pending = append(pending, first)
		}
	}
	timeout := time.After(reportInterval / 2)
	for _, answered := range pending {
		select {
		case <-answered:
		case <-timeout:
			return
		}
	}
}
