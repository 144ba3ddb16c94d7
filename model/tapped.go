package model

import (
	"hash/maphash"
	"time"
)

// tapped is what the tap has counted on one node. It keeps its own time, so it
// goes on while the node does not answer.
type tapped struct {
	tally, earlier *tally
	// lateness is the longest period among the senders in the tally.
	lateness time.Duration
	history  history
}

// AddTapCounts counts some part of a sender's counts, which are late by the given time.
func (m *Model) AddTapCounts(addr string, counts *TapCounts, part float64, late time.Duration) {
	m.update(addr, func(n *node) {
		if n.tapped.tally == nil {
			n.tapped.tally = newTally()
		}
		n.tapped.tally.addCounts(counts, part, m.seed, n.profiles)
		n.tapped.lateness = max(n.tapped.lateness, late)
	})
}

// BackfillTapCounts takes the rate of counts of the given length to have held
// from the start until the last seal.
func (m *Model) BackfillTapCounts(addr string, counts *TapCounts, length time.Duration) {
	m.update(addr, func(n *node) {
		if n.tapped.earlier == nil {
			n.tapped.earlier = newTally()
		}
		n.tapped.earlier.addCounts(counts, 1/length.Seconds(), m.seed, nil)
	})
}

// CloseTapBucket says what time the counts since the last seal cover.
func (m *Model) CloseTapBucket(start, end time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	keep := allowance{keys: m.keysPerSlice()}
	for _, n := range m.nodes {
		t := &n.tapped
		if t.earlier != nil {
			perSecond := t.earlier.seal(Poll{Usage: Usage{Ops: t.earlier.total.ops}}, keep)
			for i, s := range t.history {
				t.history[i] = m.merger.sum(span{{s, 1, 1}, {perSecond, s.usage.Seconds, s.usage.Seconds}}, s.start, s.end, keep)
			}
		}
		sealed := &slice{start: start, end: end, usage: Usage{Seconds: end.Sub(start).Seconds()}}
		if t.tally != nil {
			sealed.usage.Ops = t.tally.total.ops
			sealed = t.tally.seal(Poll{Time: end, Usage: sealed.usage, Latency: t.lateness}, keep)
		}
		t.history = append(t.history, sealed).compact(m.config.Start, &m.merger, keep)
		t.earlier, t.lateness = nil, 0
	}
}

// SetTap says that there is a tap, and how it is doing.
func (m *Model) SetTap(status Tap) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if status.Instances == nil {
		status.Instances = []Instance{}
	}
	m.tap = &status
}

// addCounts weighs a key by its demand, so that one which a cache has taken off
// the server stays in view.
func (t *tally) addCounts(counts *TapCounts, part float64, seed maphash.Seed, followed profiles) {
	t.total.ops += part * counts.Ops
	for i := range counts.Keys {
		c := &counts.Keys[i]
		served, demand := part*(c.Reads+c.Writes), part*(c.Reads+c.Writes+c.Local+c.Shed)
		if demand == 0 {
			continue
		}
		id := mixDB(maphash.String(seed, c.Key), c.DB)
		entry, fresh := t.keys.Add(id, demand)
		key := &entry.Value
		if fresh {
			begin(key, c.Key, c.DB)
		}
		key.writes += part * c.Writes
		key.inScript += part * c.Scripts
		key.requestBytes += part * c.Bytes
		key.misses += part * c.Misses
		key.local += part * c.Local
		key.shed += part * c.Shed
		if c.Command != "" {
			key.commands.add(c.Command, float32(served))
		}
		if p := followed[id]; p != nil {
			p.apps.count(maphash.String(seed, counts.App), counts.App, demand)
			p.senders.count(maphash.String(seed, counts.Instance), counts.Instance, demand)
		}
	}
}
