package client

import (
	"maps"
	"math/rand/v2"
	"time"
)

const reportEvery = 250 * time.Millisecond

// outlet takes lines to a keyheat. A line that finds it full is dropped.
type outlet chan outgoing

// outgoing is a line, and the commands that go unreported if it is lost.
type outgoing struct {
	text []byte
	ops  int64
}

func newOutlet() outlet { return make(outlet, 4) }

// request asks for lines through an outlet, or with no length for no more.
type request struct {
	outlet        outlet
	length, every time.Duration
	maxBytes      int
	// lost is the commands whose lines never left the outlet since it last asked.
	lost int64
}

func (h *Heat) request(r request) {
	select {
	case h.requests <- r:
	case <-h.ctx.Done():
	}
}

// listener is a request in force, with what has been counted for its next line.
type listener struct {
	request
	counts            *counts
	since, due, until instant
}

// reporter turns the tally into lines. Nothing is counted while nobody listens.
type reporter struct {
	*Heat
	listeners map[outlet]*listener
	latest    *counts
	promoter  promoter
}

func (h *Heat) report() {
	r := &reporter{Heat: h, listeners: map[outlet]*listener{}, latest: newCounts(), promoter: newPromoter(h)}
	tap := newOutlet()
	defer close(tap)
	if h.options.tap.Addr != "" {
		h.spawn(func() { h.feedTap(tap) })
	}
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for {
		h.counting.Store(len(r.listeners) > 0 || h.options.PromoteAbove > 0)
		select {
		case request := <-h.requests:
			r.take(request)
		case <-ticker.C:
			r.collect()
			for _, l := range r.listeners {
				if now() > l.due-reportEvery/2 {
					r.send(l)
				}
			}
			maps.DeleteFunc(r.listeners, func(_ outlet, l *listener) bool { return now() > l.until })
		case <-h.ctx.Done():
			h.counting.Store(false)
			if l := r.listeners[tap]; l != nil {
				r.collect()
				r.send(l)
			}
			return
		}
	}
}

func (r *reporter) take(request request) {
	l := r.listeners[request.outlet]
	switch {
	case request.length <= 0:
		delete(r.listeners, request.outlet)
		return
	case l == nil:
		r.collect()
		// A fleet that is asked all at once must not answer all at once.
		l = &listener{counts: newCounts(), since: now(), due: now() + reportEvery + rand.N(request.every-reportEvery+1)}
		r.listeners[request.outlet] = l
	}
	l.counts.dropped += request.lost
	// One keyheat's brief question must not cut another's invitation short.
	l.request, l.until = request, max(l.until, now()+request.length)
}

func (r *reporter) collect() {
	r.latest.reset()
	r.tally.drain(r.latest)
	r.collectLocalReads()
	for _, l := range r.listeners {
		l.counts.add(r.latest)
	}
	r.promoter.observe(r.latest)
}

// collectLocalReads adds the reads that no meter saw, under the node that was spared them.
func (r *reporter) collectLocalReads() {
	for range len(r.hitKeys) {
		hits := <-r.hitKeys
		r.addLocal(hits.key, hits.count.Swap(0), 0)
	}
	if ruled := r.ruled.Load(); ruled != nil {
		for name, key := range *ruled {
			r.addLocal(name, key.local.Swap(0), key.shed.Swap(0))
		}
	}
}

func (r *reporter) addLocal(name string, local, shed int64) {
	if local+shed == 0 || !r.counting.Load() {
		return
	}
	if side, err := r.sideFor(r.ctx, name); err == nil {
		k := r.latest.key(side.meter, side.meter.db, name, float64(local+shed))
		k.Local, k.Shed = k.Local+local, k.Shed+shed
	}
}

func (r *reporter) send(l *listener) {
	at := now()
	r.identifyServers(l.counts)
	line := outgoing{r.countsLine(l.counts, at-l.since, l.maxBytes), l.counts.dropped + l.counts.total()}
	var lost int64
	if !offer(l.outlet, line) {
		lost = line.ops
	}
	l.counts.reset()
	l.counts.dropped, l.since, l.due = lost, at, at+l.every
}

// identifyServers waits a moment for those that have never been asked who they are.
func (r *reporter) identifyServers(c *counts) {
	var pending []chan struct{}
	for _, m := range c.meters() {
		if first := m.identify(); first != nil {
			pending = append(pending, first)
		}
	}
	patience := time.After(reportEvery / 2)
	for _, answered := range pending {
		select {
		case <-answered:
		case <-patience:
			return
		}
	}
}
