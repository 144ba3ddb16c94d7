package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
)

// Input is the state of a capture or a log: a source that overhears every command, and sends none.
type Input struct {
	Source Source `json:"source"`
	// Name is the interface or the file.
	Name string `json:"name"`
	// Records counts packets or lines, and Unmatched the lines that could not be read.
	Records   int64 `json:"records"`
	Unmatched int64 `json:"unmatched"`
	Commands  int64 `json:"commands"`
	// Lost is the share of the window's commands that went with lost packets, and Sampled that of the connections that were followed.
	Lost    Number `json:"lost_fraction"`
	Sampled Number `json:"sampled_fraction"`
	// Offline is set if no server is watched, and Ended once there is no more to read.
	Offline bool   `json:"offline"`
	Ended   bool   `json:"ended"`
	Problem string `json:"problem,omitempty"`
}

// Text sums the input up.
func (in *Input) Text() string {
	records := map[Source]string{Capture: "packet", Log: "line"}[in.Source]
	text := fmt.Sprintf("%s gave %s in %s", in.Name, units.Of(int(in.Commands), "command"), units.Of(int(in.Records), records))
	if in.Unmatched > 0 {
		text += fmt.Sprintf("; lines that do not match: %d", in.Unmatched)
	}
	if in.Lost > 0 {
		text += "; " + units.Percent(in.Lost) + " lost"
	}
	if in.Sampled < 1 {
		text += "; scaled up from " + units.Percent(in.Sampled) + " of the connections"
	}
	return text + "."
}

// overheard is what the input has shown of one node. It keeps the input's own time.
type overheard struct {
	tally   *tally
	history history
	// moves holds where the keys that were counted here have turned out to be.
	moves map[uint64]string
}

// SetInput says that there is an input, and how it is doing.
func (m *Model) SetInput(in Input) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.input = &in; !in.Ended {
		return
	}
	// The last snapshot may be taken at the same time as the one before.
	for _, n := range m.nodes {
		for _, p := range n.profiles {
			p.summarised = time.Time{}
		}
	}
}

// InputEnded reports whether there is no more to read.
func (m *Model) InputEnded() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.input != nil && m.input.Ended
}

// AddPassiveBatch counts a batch of commands, each of which was seen or stands for a connection that was not.
func (m *Model) AddPassiveBatch(addr string, batch *Batch) {
	m.update(addr, func(n *node) {
		if n.overheard.tally == nil {
			n.overheard.tally = newGroupingTally(m.grouper)
			n.overheard.tally.weighs = true
		}
		// A short file is read before any snapshot could choose the keys whose callers to follow.
		for i := 0; i < len(batch.Accesses) && len(n.profiles) < n.profileRoom(); i++ {
			access := &batch.Accesses[i]
			if id := keyID(m.seed, access.Key, access.DB); n.profiles[id] == nil && len(access.Key) <= MaxKeyBytes {
				n.profiles[id] = newProfile(newKey(string(access.Key), access.DB, addr), false)
			}
		}
		n.overheard.tally.add(batch, m.seed, n.profiles)
	})
}

// MovePassiveKey gives a back end what was counted for one of its keys on the proxy, at the next seal.
func (m *Model) MovePassiveKey(key Key, to string) {
	m.update(key.Node, func(n *node) {
		if n.overheard.moves == nil {
			n.overheard.moves = map[uint64]string{}
		}
		n.overheard.moves[keyID(m.seed, []byte(key.Raw), key.DB)] = to
	})
}

// ClosePassiveBucket says what time the batches since the last seal cover, and gives the nodes' totals in it.
func (m *Model) ClosePassiveBucket(start, end time.Time, totalOf func(addr string) Poll) {
	m.mu.Lock()
	defer m.mu.Unlock()
	keep := allowance{keys: m.keysPerSlice()}
	for _, n := range m.nodes {
		o, total := &n.overheard, totalOf(n.addr)
		total.Time, total.Usage.Seconds = end, end.Sub(start).Seconds()
		sealed := &slice{end: end, usage: total.Usage}
		if o.tally != nil {
			sealed = o.tally.seal(total, keep)
		}
		sealed.start = start
		for _, key := range sealed.keys[:min(len(sealed.keys), followedKeys/2)] {
			if n.profiles[key.id] == nil {
				n.profiles[key.id] = newProfile(newKey(key.name, key.db, n.addr), key.truncated)
			}
			n.profiles[key.id].lastHeard = end
		}
		n.trimProfiles()
		o.history = append(o.history, sealed).compact(m.config.Start, &m.merger, keep)
	}
	for _, n := range m.nodes {
		for id, to := range n.overheard.moves {
			if m.nodes[to] != nil {
				n.overheard.history.move(id, m.nodes[to].overheard.history, &m.merger, keep)
			}
		}
		n.overheard.moves = nil
	}
}

// move takes a key out of each slice, and adds it to the other history's slice of the same time.
func (h history) move(id uint64, to history, m *merger, keep allowance) {
	for _, from := range h {
		at := slices.IndexFunc(from.keys, func(key keyCount) bool { return key.id == id })
		into := slices.IndexFunc(to, func(s *slice) bool { return !s.end.Before(from.end) })
		if at >= 0 && into >= 0 {
			key, s := from.keys[at], to[into]
			moved := &slice{keys: []keyCount{key}, sample: sampleTotal{ops: key.ops}, usage: Usage{Ops: key.ops, Counted: key.ops}}
			to[into] = m.sum(span{{s, 1, 1}, {moved, 1, 1}}, s.start, s.end, keep)
			from.keys = slices.Delete(from.keys, at, at+1)
		}
	}
}

// withOverheard sets the input's keys beside those of the other sources.
func (m *Model) withOverheard(others []candidate, n *node, view *Node, now time.Time, window Window) []candidate {
	if m.input == nil {
		return others
	}
	counted := m.counted(m.input.Source, n.overheard.history, view, now, window)
	if counted == nil {
		return others
	}
	// A script is one command on the wire and several in INFO, but its bytes are the same.
	byBytes := ratio(counted.usage.NetIn, counted.usage.Seconds) / (view.NetIn - ratio(view.usage.NetReplication, view.usage.Seconds).Or(0))
	view.InputCoverage = min(max(counted.coverage, byBytes.Or(0)), 1)
	return counted.over(others, func(c, own, other *candidate) {
		if other != nil {
			c.TapOps, c.Local, c.Shed, c.MissFraction = other.TapOps, other.Local, other.Shed, other.MissFraction
		}
		if c.takeReplies(&own.count, counted.usage.Seconds); len(c.Commands) == 0 {
			// A log need not say what was done to a key.
			c.setWrites(Unknown())
		}
		c.notable = c.notable || own.count.bulk*bulkBytes >= counted.usage.Seconds*m.config.Thresholds.Bandwidth/2
		if c.Source == counted.source {
			c.Count, c.sampled = Number(own.count.ops), min(ratio(counted.usage.Counted, counted.usage.Ops), 1)
			c.OpsHigh += c.Ops * ratio(counted.usage.Lost, counted.usage.Ops).Or(0)
		}
	})
}

func (c *candidate) takeReplies(count *keyCount, seconds float64) {
	r := &count.replies
	c.MissFraction, c.ErrorFraction = ratio(count.misses, r.lookups).Or(c.MissFraction), ratio(r.errors, r.judged)
	if c.LatencyMs = ratio(1000*r.seconds, r.timed); r.timed > 0 {
		c.SlowestMs = Number(1000 * r.slowest)
	}
	if r.bytes > 0 {
		c.BytesIn, c.BytesOut = Number(count.requestBytes), Number(r.bytes)
		c.Bandwidth = ratio(count.requestBytes+r.bytes, seconds)
	}
	if count.wholeValues > 0.9*r.lookups && r.lookups > count.misses {
		c.replySize = ratio(r.bytes, r.lookups-count.misses)
	}
}

// allowForSampling widens the interval of a key that was seen on only some connections, each of which may be unlike the rest.
func (c *candidate) allowForSampling() {
	if c.sampled < 0.999 {
		margin := Number(normal95 * math.Sqrt(float64((1-c.sampled)/max(c.DistinctClients.Or(1), 1))))
		c.OpsLow, c.OpsHigh = c.Ops*max(1-margin, c.sampled), c.OpsHigh*(1+margin)
	}
}

// inputState adds the window's loss.
func (m *Model) inputState(window Window) *Input {
	if m.input == nil {
		return nil
	}
	var total Usage
	for _, n := range m.nodes {
		total.add(n.overheard.history.last(window.length()).usage(), 1)
	}
	in := *m.input
	in.Lost, in.Sampled = ratio(total.Lost, total.Lost+total.Ops).Or(0), min(ratio(total.Counted, total.Ops), 1).Or(1)
	if in.Sampled > 0.999 {
		in.Sampled = 1
	}
	return &in
}

// explainByInput lets the input stand in for a sample that is missing.
func (m *Model) explainByInput(n *node, view *Node, window Window) {
	in := m.input
	if in == nil || !view.Up {
		return
	}
	sampling := len(view.Sources) > 0 && view.Blind == ""
	view.Sources = append(view.Sources, in.Source)
	var reason string
	switch u, ops := n.overheard.history.last(window.length()).usage(), n.steadyOps(view, window); {
	case sampling:
		return
	case u.Lost > u.Ops:
		reason = "the capture has lost " + units.Percent(u.Lost/(u.Lost+u.Ops)) + " of its commands"
	case ops >= noticeableOps && view.InputCoverage.Or(0)*view.Ops < ops/2:
		reason = cmp.Or(in.Problem, fmt.Sprintf("%s shows only %s of its commands", in.Name, units.Percent(view.InputCoverage.Or(0))))
	case in.Commands == 0:
		reason = in.Problem
	}
	view.blindOnlyIf(reason)
}
