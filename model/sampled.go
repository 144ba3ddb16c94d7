package model

import (
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
)

const (
	// noticeableOps is the rate from which an empty sample means blindness, not quiet.
	noticeableOps = 200
	// keysOutliveSilence is how long a stuck node's last keys stay in view.
	// They are likely to be why it is stuck.
	keysOutliveSilence = 30 * time.Second
)

// sampled is a node's sample for one window, and what scales it to rates.
type sampled struct {
	parts span
	total sampleTotal
	// seen is the share of nodeOps that the sample can speak for.
	nodeOps, seen float64
	age           Number
	// sound is set while bursts are being taken, and show the traffic.
	sound bool
}

func newSampled(parts span, current Usage, now time.Time) *sampled {
	parts.calibrate()
	s := &sampled{parts: parts, age: millis(now.Sub(parts.newestSample()))}
	for _, p := range parts {
		s.total.add(p.sample, p.scale)
	}
	// The sample may reach back past the window, to when the node was busier.
	reached := parts.usage()
	if s.nodeOps = max(min(reached.Ops/reached.Seconds, current.Ops/current.Seconds), 0); s.nodeOps > 0 {
		s.seen = float64(min(ratio(maxStretch*parts.sample().ops, reached.Ops), 1).Or(1))
	}
	return s
}

// sampleOf is nil if there is none to go by. It tells the view how good the sample is.
func (m *Model) sampleOf(n *node, view *Node, now time.Time, window Window) *sampled {
	if len(n.history) == 0 || now.Sub(n.history[len(n.history)-1].end) > keptFor(view.State, window) {
		return nil
	}
	sampling := view.Up && slices.Contains(view.Sources, Sample)
	if !sampling && slices.Contains(view.Sources, Hotkeys) {
		return nil
	}
	length := window.length()
	if window == Live && n.history.surging(m.config.Thresholds.Share) {
		length /= 2
	}
	current := n.history.last(length).usage()
	s := newSampled(n.history.sampled(length), current, now)
	if sampling {
		view.SampledPerSec = ratio(s.total.lines, s.parts.usage().Seconds)
		if distinct := n.history.last(window.length()).distinct(); distinct != nil {
			view.DistinctKeys = Number(distinct.Estimate())
		}
		// Load that has only just begun may fall between two bursts, and a node of a crowd gets few.
		patience := 3 * Tick
		if n.reading.LowPriority && s.total.lines > 0 {
			patience = 10 * time.Second
		} else if window == Whole {
			patience = 0
		}
		s.sound = s.nodeOps < noticeableOps || s.seen >= 0.25 || !s.parts.busyFor(patience)
		if !s.sound && !slices.Contains(view.Sources, Hotkeys) {
			view.Blind = "INFO shows commands that the samples do not"
		}
	}
	return s
}

// noteRejections is for a flood that no source on the server shows.
func (n *Node) noteRejections() {
	if rejected := ratio(n.usage.Rejected, n.usage.Seconds); rejected >= noticeableOps && rejected > n.Ops && len(n.Sources) > 0 {
		n.Blind = "it rejects " + units.Count(rejected) + " commands a second, which no sample shows; INFO errorstats says why"
	}
}

func (s *sampled) share(weight float64) float64 { return s.seen * min(weight/s.total.ops, 1) }

// rates turns an interval of shares of the sample into one of rates.
func (s *sampled) rates(low, high float64) (Number, Number) {
	return Number(s.seen * low * s.nodeOps), Number((s.seen*high + 1 - s.seen) * s.nodeOps)
}

// unlisted is the highest rate that a key can have and yet not be in the sample.
func (s *sampled) unlisted() Number {
	if s.total.ops == 0 {
		return Number(s.nodeOps)
	}
	_, high := s.rates(wilson(s.total.floor/s.total.ops, max(s.total.runs, 1)))
	return high
}

func (s *sampled) row(count *keyCount, addr string) candidate {
	share := s.share(count.ops)
	c := newCandidate(count, addr, Number(share*s.nodeOps))
	c.Source, c.AgeMs, c.Share = Sample, s.age, Number(share)
	c.OpsLow, c.OpsHigh = s.rates(shareInterval(count, s.total))
	return c
}

func (m *Model) sampledRows(n *node, sample *sampled, now time.Time, window Window) []candidate {
	if sample == nil {
		return nil
	}
	counts, _ := m.merger.merge(sample.parts)
	counts = counts[:min(len(counts), m.estimatedRows(n))]
	trends := n.history.trendCells(now, m.config.Start, window).keyTrends(counts)
	rows := make([]candidate, len(counts))
	for i, count := range counts {
		rows[i] = sample.row(count, n.addr)
		rows[i].Trend = trends[i]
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
