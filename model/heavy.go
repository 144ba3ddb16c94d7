package model

import (
	"maps"
	"time"
)

// A large value can fill a node's network at a rate that no leaderboard would
// list. So while a node sends more bytes than its leading keys explain, the rare
// keys of its sample are weighed, and the heavy ones are followed for longer.
const (
	heavyBytes   = 10_000
	maxHeavy     = 16
	maxWeighed   = 4096
	heavyFor     = time.Minute
	heavyHorizon = 10 * time.Second
	// A search that finds nothing rests for twice as long as it ran.
	searchFor = 10 * time.Second
)

type heavyKey struct {
	size float64
	seen time.Time
}

// scales is what a node knows about the sizes of its rare keys.
type scales struct {
	heavy   map[uint64]*heavyKey
	weighed map[uint64]bool
	// lightBytes and light add up the keys that proved not to be heavy.
	lightBytes, light float64
	// since is zero while the node's bytes are explained.
	since time.Time
}

// KeysToWeigh returns up to limit keys whose size could explain the node's bytes, the busiest first.
func (m *Model) KeysToWeigh(addr string, now time.Time, limit int) (keys []Key) {
	m.update(addr, func(n *node) {
		if n.scales.since.IsZero() || now.Sub(n.scales.since)%(3*searchFor) > searchFor {
			return
		}
		counts, _ := m.merger.merge(n.history.last(3 * time.Second))
		for _, c := range counts {
			if c.wholeValues > 0 && !c.truncated && !n.scales.weighed[c.id] && len(keys) < limit {
				keys = append(keys, newKey(c.name, c.db, addr))
			}
		}
	})
	return keys
}

// AddKeySize records the size of a key that KeysToWeigh named.
func (m *Model) AddKeySize(key Key, size Number, now time.Time) {
	m.update(key.Node, func(n *node) { n.scales.add(keyID(m.seed, []byte(key.Raw), key.DB), float64(size.Or(0)), now) })
}

func (s *scales) add(id uint64, size float64, now time.Time) {
	if s.weighed == nil || len(s.weighed) >= maxWeighed {
		s.weighed = map[uint64]bool{}
	}
	s.weighed[id] = true
	if size < heavyBytes {
		s.lightBytes, s.light = s.lightBytes+size, s.light+1
		return
	}
	if s.heavy == nil {
		s.heavy = map[uint64]*heavyKey{}
	}
	if s.heavy[id] = (&heavyKey{size, now}); len(s.heavy) > maxHeavy {
		oldest := id
		for other, h := range s.heavy {
			if h.seen.Before(s.heavy[oldest].seen) {
				oldest = other
			}
		}
		delete(s.heavy, oldest)
	}
}

// review starts or ends the search.
func (s *scales) review(rows []Row, view *Node, t Thresholds, now time.Time) {
	maps.DeleteFunc(s.heavy, func(id uint64, h *heavyKey) bool {
		forgotten := now.Sub(h.seen) > heavyFor
		if forgotten {
			delete(s.weighed, id)
		}
		return forgotten
	})
	unexplained, unlisted := view.clientBytes(), view.Ops
	for i := range rows {
		if r := &rows[i]; r.Bandwidth.Known() && r.OpsLow > 0 {
			unexplained, unlisted = unexplained-r.Bandwidth, unlisted-r.Ops
		}
	}
	unexplained -= max(unlisted, 0) * ratio(s.lightBytes, s.light).Or(0)
	switch wanted := unexplained >= max(flagSlack*Number(t.Bandwidth), view.clientBytes()/4); {
	case wanted && s.since.IsZero():
		s.since = now
	case view.clientBytes() < Number(t.Bandwidth)/2:
		// A key may have grown by the next search.
		*s = scales{heavy: s.heavy}
	case !wanted:
		s.since = time.Time{}
	}
}

// clientBytes is the node's traffic in both directions, its replication aside.
func (n *Node) clientBytes() Number {
	return max(n.NetIn+n.NetOut-ratio(n.usage.NetReplication, n.usage.Seconds), 0)
}

// withHeavy gives each heavy key that the window's sample sees too seldom a row
// from a longer one. INFO's exact bytes then narrow its rate down.
func (m *Model) withHeavy(rows []candidate, n *node, sample *sampled, view *Node, now time.Time, window Window) []candidate {
	if len(n.scales.heavy) == 0 || sample == nil || !sample.sound || !(view.clientBytes() >= Number(m.config.Thresholds.Bandwidth)/2) {
		return rows
	}
	longer := newSampled(n.history.likeNow(window, float64(view.NetOut)), view.usage, now)
	var (
		found       []candidate
		sampleBytes Number
		left        = view.NetOut
	)
	for id, h := range n.scales.heavy {
		count, row := longer.parts.count(id), findCandidate(rows, id)
		if count.wholeValues == 0 || row != nil && (row.Source != Sample || row.Margin() < 0.3) {
			continue
		}
		if count.batches > 1 {
			h.seen = now
		}
		c := longer.row(&count, n.addr)
		c.notable, c.Size = true, Number(h.size)
		if p := n.profiles[id]; p != nil {
			c.Size = p.facts.size().Or(c.Size)
		}
		c.Trend = n.history.trendCells(now, m.config.Start, window).keyTrends([]*keyCount{&count})[0]
		found, sampleBytes = append(found, c), sampleBytes+c.Ops*c.Size*ratio(count.wholeValues, count.ops)
	}
	for i := range rows {
		if p := n.profiles[rows[i].id]; p != nil && findCandidate(found, rows[i].id) == nil {
			left -= (rows[i].Ops * ratio(rows[i].count.wholeValues, rows[i].count.served()) * p.facts.size()).Or(0)
		}
	}
	for _, c := range found {
		if c.count.batches >= hotBatches && sampleBytes > 0 {
			c.setOps(min(max(c.Ops*left/sampleBytes, c.OpsLow), c.OpsHigh))
		}
		if row := findCandidate(rows, c.id); row != nil {
			*row = c
		} else {
			rows = append(rows, c)
		}
	}
	return rows
}

func (c *candidate) setOps(ops Number) {
	c.Share, c.Ops = (c.Share * ops / c.Ops).Or(0), ops
	c.Writes, c.Reads = ops*c.WriteFraction, ops*(1-c.WriteFraction)
}

// likeNow reaches back from the window for as long as the node sent about as much as it does now.
func (h history) likeNow(window Window, netOut float64) span {
	parts, inWindow := h.last(max(window.length(), heavyHorizon)), len(h.last(window.length()))
	for at := inWindow; at < len(parts); at++ {
		if u := parts[at].usage; u.NetOut < netOut*u.Seconds/3 {
			return parts[:at]
		}
	}
	return parts
}
