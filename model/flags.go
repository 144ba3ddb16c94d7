package model

import (
	"maps"
	"time"
)

// Thresholds say when a key is hot and a node skewed.
type Thresholds struct {
	// A key is hot with Share of its node and MinOps, or with Ops, or with Bandwidth.
	Share, MinOps, Ops, Bandwidth float64
	Skew                          float64
}

// DefaultThresholds returns those that apply when the user sets none.
func DefaultThresholds() Thresholds {
	return Thresholds{Share: 0.1, MinOps: 1000, Ops: 10_000, Bandwidth: 10e6, Skew: 2}
}

const (
	saturatedCPU = 0.9
	// A node churns at this many new connections a second.
	churnRate = 200
	// It is failing with this many errors a second, if they are this share of its replies.
	failingRate, failingShare = 500, 0.1
	laggingMs                 = 2000
	// A raised flag stays up until its figure has been under this much of the
	// threshold for flagHold.
	flagSlack = 0.75
	flagHold  = 2 * time.Second
	// A single pipelined run can fill a burst, so fewer sightings prove nothing.
	hotBatches = 3
	// Where bursts are rare, one will do if it shows the key in this many runs,
	// and this many times over the threshold.
	plainRuns, plainExcess = 4, 4
)

// isHot reports whether the row would be hot at the given rate.
func (t Thresholds) isHot(row *Row, ops Number) bool {
	scale := ops / row.Ops
	return row.Share*scale >= Number(t.Share) && ops >= Number(t.MinOps) ||
		ops >= Number(t.Ops) || row.Bandwidth*scale >= Number(t.Bandwidth)
}

// looksHot is for a row that is far over the line, though its sample is too thin to prove it.
// Large requests leave only a few lines of sample, and then it is enough to be near the line.
func (t Thresholds) looksHot(row *Row) bool {
	mayBeHeavy := row.Bandwidth >= Number(t.Bandwidth)/2 && row.OpsHigh >= 2*row.Ops
	return !row.Hot && !row.pending && row.CopyOf == nil && (t.isHot(row, row.Ops/2) || mayBeHeavy) && row.Share >= 0.2
}

func (t Thresholds) staysHot(row *Row) bool { return t.isHot(row, row.Ops/flagSlack) }

// provesHot reports whether the evidence is enough to raise the key's flag.
func (t Thresholds) provesHot(c *candidate, window Window) bool {
	row, count := &c.Row, &c.count
	switch row.Source {
	case TapSource, Capture, Log:
		return t.isHot(row, row.Ops)
	case Hotkeys:
		return t.isHot(row, c.surely)
	}
	hot := count.batches >= hotBatches && t.isHot(row, row.Ops) && t.isHot(row, 2*row.OpsLow)
	// A rolling window is judged again and again, so sooner or later noise would
	// lift a warm key over the line. It must clear it by half its margin.
	if window != Whole {
		hot = hot && t.isHot(row, (row.Ops+row.OpsLow)/2)
	}
	return hot || t.isHot(row, row.OpsLow) || count.runs >= plainRuns && t.isHot(row, row.Ops/plainExcess)
}

func (t Thresholds) flagNode(n *Node, l latches, now time.Time, window Window) {
	// With a threshold near 1, slack in the ratio itself would never run out.
	skew, stays := Number(t.Skew), Number(1+(t.Skew-1)*flagSlack)
	n.Skewed = l.hold(latch{flag: skewedFlag, window: window}, n.Skew.Worst >= skew, n.Skew.Worst >= stays, now) && n.Up
	n.Saturated = l.hold(latch{flag: saturatedFlag, window: window}, n.CPU >= saturatedCPU, n.CPU >= saturatedCPU*flagSlack, now) && n.Up

	over := func(which flag, level Number) bool {
		return l.hold(latch{flag: which, window: window}, level >= 1, level >= flagSlack, now) && n.Up
	}
	n.churning = over(churningFlag, n.NewClients/churnRate)
	n.failing = over(failingFlag, min(n.ErrorRate/failingRate, n.errorShare()/failingShare))
	n.lagging = n.Replication != nil && over(laggingFlag, n.Replication.LagMs/laggingMs)
}

type flag int

const (
	hotFlag flag = iota
	skewedFlag
	saturatedFlag
	slowFlag
	churningFlag
	failingFlag
	laggingFlag
	slotFlag
)

type latch struct {
	flag   flag
	window Window
	key    uint64
}

// latches keeps flags from flickering. It holds when each was last warranted.
type latches map[latch]time.Time

// hold returns whether the flag is up. Whole is judged once, so it has no memory.
func (l latches) hold(which latch, raise, stay bool, now time.Time) bool {
	if which.window == Whole {
		return raise
	}
	up := l.isUp(which, now)
	if raise || up && stay {
		l[which] = now
	}
	return raise || up
}

func (l latches) isUp(which latch, now time.Time) bool {
	last, raised := l[which]
	return raised && now.Sub(last) < flagHold
}

// dropUnlisted makes a key that has been shown as gone prove itself anew, or one stray sighting would bring its finding back.
func (l latches) dropUnlisted(window Window, listed []candidate) {
	maps.DeleteFunc(l, func(which latch, _ time.Time) bool {
		return which.flag == hotFlag && which.window == window && findCandidate(listed, which.key) == nil
	})
}

func (l latches) expire(now time.Time) {
	maps.DeleteFunc(l, func(_ latch, last time.Time) bool { return now.Sub(last) >= flagHold })
}
