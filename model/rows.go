package model

import "time"

const (
	// noticeableOps is the rate from which an empty sample means blindness, not quiet.
	noticeableOps = 200
	// keysOutliveSilence is how long a stuck node's last keys stay in view.
	// They are likely to be why it is stuck.
	keysOutliveSilence = 30 * time.Second
)

// rows ranks a node's keys, and completes its view with what the sample shows.
func (m *Model) rows(n *node, view *Node, now time.Time, window Window) []Row {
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
	}
	if nodeOps == 0 {
		return nil
	}

	counts = counts[:min(len(counts), m.rowsPerNode())]
	trends := n.history.trendCells(now, m.config.Start, window).keyTrends(counts)
	age := millis(now.Sub(parts.newestSample()))
	rows := make([]Row, len(counts))
	n.leaders = n.leaders[:0]
	for i, count := range counts {
		low, high := shareInterval(count, total)
		share := seen * min(count.ops/total.ops, 1)
		row := &rows[i]
		*row = *UnseenRow(newKey(count.name, count.db, n.addr))
		row.Truncated, row.Source, row.AgeMs = count.truncated, Sample, age
		row.Share, row.Ops = Figure(share), Figure(share*nodeOps)
		row.OpsLow, row.OpsHigh = Figure(seen*low*nodeOps), Figure((seen*high+1-seen)*nodeOps)
		row.WriteFraction, row.ScriptFraction = ratio(count.writes, count.ops), ratio(count.inScript, count.ops)
		row.Commands, row.Trend = count.commands.parts(count.ops), trends[i]
		row.Writes = row.Ops * row.WriteFraction
		row.Reads = row.Ops - row.Writes
		n.follow(count.id, row, i, now, window).describe(row, now)
		row.Bandwidth = bandwidth(row, count, view)
		row.Hot = m.config.Thresholds.flagKey(row, count, n.latches, now, window)
	}
	n.profiles.trim()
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
	requests := row.Ops * ratio(count.requestBytes, count.ops)
	if count.wholeValues == 0 || row.Missing() {
		return requests
	}
	replies := row.Ops * ratio(count.wholeValues, count.ops) * row.Size
	return requests + min(replies, node.NetOut.Or(replies))
}
