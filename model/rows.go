package model

import (
	"time"

	"github.com/keyheat/keyheat/internal/units"
)

const (
	// noticeableOps is the rate from which an empty sample means blindness, not quiet.
	noticeableOps = 200
	// keysOutliveSilence is how long a stuck node's last keys stay in view.
	// They are likely to be why it is stuck.
	keysOutliveSilence = 30 * time.Second
)

// candidate is a row as one source sees it.
type candidate struct {
	Row
	id    uint64
	count keyCount
}

func newCandidate(count *keyCount, addr string, ops Figure) candidate {
	c := candidate{Row: *UnseenRow(newKey(count.name, count.db, addr)), id: count.id, count: *count}
	c.Truncated, c.Ops, c.Commands = count.truncated, ops, count.commands.parts(count.served())
	c.WriteFraction = min(ratio(count.writes, count.served()), 1).Or(0)
	c.ScriptFraction = min(ratio(count.inScript, count.served()), 1).Or(0)
	c.Writes = ops * c.WriteFraction
	c.Reads = ops - c.Writes
	return c
}

// rows ranks a node's keys, and completes its view with what the sources show.
func (m *Model) rows(n *node, view *Node, now time.Time, window Window) []Row {
	candidates := m.withTapped(m.sampledRows(n, view, now, window), n, view, now, window)
	m.explainBlindness(n, view, window)
	rows := make([]Row, 0, len(candidates))
	n.leaders = n.leaders[:0]
	for i := range candidates {
		c := &candidates[i]
		// A flag is held through a lull, as between two batches.
		if c.Demand() == 0 && !n.latches.isUp(latch{hotFlag, window, c.id}, now) {
			continue
		}
		n.follow(c.id, &c.Row, len(rows), now, window).describe(&c.Row, now)
		c.Bandwidth = c.Bandwidth.Or(bandwidth(&c.Row, &c.count, view))
		c.CopyOf = m.originalOf(c.Key)
		c.Hot = c.CopyOf == nil && m.config.Thresholds.flagKey(&c.Row, &c.count, n.latches, now, window)
		rows = append(rows, c.Row)
	}
	n.profiles.trim()
	return rows
}

func (m *Model) sampledRows(n *node, view *Node, now time.Time, window Window) []candidate {
	if len(n.history) == 0 || now.Sub(n.history[len(n.history)-1].end) > keptFor(view.State, window) {
		return nil
	}
	length := window.length()
	if window == Live && n.history.surging(m.config.Thresholds.Share) {
		length /= 2
	}
	parts := n.history.sampled(length)
	parts.calibrate()
	counts, total := m.merger.merge(parts)

	// The sample may reach back past the window, to when the node was busier.
	reached, current := parts.usage(), n.history.last(length).usage()
	nodeOps := max(min(reached.Ops/reached.Seconds, current.Ops/current.Seconds), 0)
	seen := float64(min(ratio(maxStretch*parts.sample().ops, reached.Ops), 1).Or(1))

	if view.Up && len(view.Sources) > 0 {
		view.SampledPerSec = ratio(total.lines, reached.Seconds)
		if distinct := n.history.last(window.length()).distinct(); distinct != nil {
			view.DistinctKeys = Figure(distinct.Estimate())
		}
		// Load that has only just begun may fall between two bursts.
		if nodeOps >= noticeableOps && seen < 0.25 && (window == Whole || parts.busyFor(3*Tick)) {
			view.Blind = "INFO shows commands that the samples do not"
		}
		if rejected := current.Rejected / current.Seconds; rejected >= noticeableOps && rejected > nodeOps {
			view.Blind = "it rejects " + units.Count(rejected) + " commands a second, which no sample shows; INFO errorstats says why"
		}
	}
	if nodeOps == 0 {
		seen = 0
	}

	counts = counts[:min(len(counts), m.rowsPerNode())]
	trends := n.history.trendCells(now, m.config.Start, window).keyTrends(counts)
	age := millis(now.Sub(parts.newestSample()))
	rows := make([]candidate, len(counts))
	for i, count := range counts {
		low, high := shareInterval(count, total)
		share := seen * min(count.ops/total.ops, 1)
		c := newCandidate(count, n.addr, Figure(share*nodeOps))
		c.Source, c.AgeMs, c.Trend, c.Share = Sample, age, trends[i], Figure(share)
		c.OpsLow, c.OpsHigh = Figure(seen*low*nodeOps), Figure((seen*high+1-seen)*nodeOps)
		rows[i] = c
	}
	return rows
}

func keptFor(state State, window Window) time.Duration {
	if state == Down || state == Unreachable {
		return max(window.length(), 2*time.Second)
	}
	return max(window.length(), keysOutliveSilence)
}

func (s span) busyFor(length time.Duration) bool {
	for _, p := range s {
		if p.usage.Ops >= noticeableOps*p.usage.Seconds {
			length -= p.end.Sub(p.start)
		}
	}
	return length <= 0
}

func (s span) newestSample() (end time.Time) {
	for _, p := range s {
		if p.sample.batches > 0 {
			return p.end
		}
	}
	return end
}

// bandwidth is a lower estimate. A sample shows requests but no replies, so a
// reply counts only when it is the whole value, whose size a probe gives.
func bandwidth(row *Row, count *keyCount, node *Node) Figure {
	if count.requestBytes+count.wholeValues == 0 && row.Source == TapSource {
		return Unknown()
	}
	requests := row.Ops * ratio(count.requestBytes, count.served())
	if count.wholeValues == 0 || row.Missing() {
		return requests
	}
	replies := row.Ops * ratio(count.wholeValues, count.served()) * row.Size
	return requests + min(replies, node.NetOut.Or(replies))
}
