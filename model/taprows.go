package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/units"
)

// wholeCoverage is the share of a node's commands from which the tap is taken to
// see them all. Its counts and INFO's never cover quite the same time.
const wholeCoverage = 0.9

// withTapped sets the tap's keys beside the sampled ones. The two may have seen
// the same commands, so a row takes its rate from one of them and never from
// both: from the tap, unless the sample shows callers that do not report to it.
func (m *Model) withTapped(sampled []candidate, n *node, view *Node, now time.Time, window Window) []candidate {
	parts := n.tapped.history.last(window.length())
	usage := parts.usage()
	if usage.Seconds == 0 {
		return sampled
	}
	tapOps := Figure(usage.Ops / usage.Seconds)
	nodeOps := max(view.Ops.Or(0), tapOps)
	unreported := nodeOps - tapOps
	covered := tapOps > 0 && tapOps >= wholeCoverage*nodeOps
	if view.Ops > 0 {
		view.TapCoverage = tapOps / nodeOps
	}

	counts, total := m.merger.merge(parts)
	counts = counts[:min(len(counts), m.rowsPerNode())]
	trends := n.tapped.history.trendCells(now, m.config.Start, window).keyTrends(counts)
	age := millis(now.Sub(parts[0].end) + parts[0].slowest)
	others := make(map[uint64]*candidate, len(sampled))
	for i := range sampled {
		others[sampled[i].id] = &sampled[i]
	}

	var all []candidate
	for i, count := range counts {
		perSecond := func(n float64) Figure { return Figure(n / usage.Seconds) }
		c := newCandidate(count, n.addr, perSecond(count.served()))
		c.Source, c.AgeMs, c.Trend, c.Share = TapSource, age, trends[i], min(ratio(float64(c.Ops), float64(nodeOps)), 1).Or(0)
		c.OpsLow, c.OpsHigh = c.Ops, c.Ops+perSecond(count.missed)
		if count.requestBytes > 0 {
			c.Bandwidth = perSecond(count.requestBytes)
		}
		other, tapOps := others[count.id], c.Ops
		if !covered && other != nil {
			c.OpsHigh = max(min(other.OpsHigh, c.OpsHigh+unreported), c.OpsHigh)
		} else if !covered {
			c.OpsHigh += unreported
		}
		if other != nil && (c.Ops < other.OpsLow/2 || c.Ops < other.OpsLow && !covered) {
			c = *other
		} else if other != nil {
			c.takeDetailFrom(other)
		}
		c.TapOps, c.Local, c.Shed = tapOps, perSecond(count.local), perSecond(count.shed)
		c.MissFraction = ratio(count.misses, count.served()-count.writes)
		all = append(all, c)
		delete(others, count.id)
	}
	// Where the tap sees all, a key that it does not list is a rare one that a burst met by chance.
	unlisted := Figure(total.floor/usage.Seconds) + unreported
	for _, c := range sampled {
		if others[c.id] != nil && (!covered || c.OpsLow > unlisted) {
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(b.Demand(), a.Demand()) })
	return all[:min(len(all), m.rowsPerNode())]
}

// takeDetailFrom adds what a sample knows and the tap may not.
func (c *candidate) takeDetailFrom(sampled *candidate) {
	if len(c.Commands) == 0 || len(sampled.Commands) > len(c.Commands) {
		c.Commands = sampled.Commands
	}
	c.SeenFrom = sampled.SeenFrom
	c.count.wholeValues = c.count.served() * sampled.count.wholeValues / sampled.count.ops
}

// explainBlindness lets the tap stand in for a sample that is missing.
func (m *Model) explainBlindness(n *node, view *Node, window Window) {
	if m.tap == nil {
		if view.Up && len(view.Sources) == 0 {
			view.Blind = cmp.Or(view.Blind, "--sources lists none that gives rates")
		}
		return
	}
	if !view.Up {
		return
	}
	sampling := len(view.Sources) > 0 && view.Blind == ""
	view.Sources = append(view.Sources, TapSource)
	// The tap is late by a period, so a node's latest surge is not held against it.
	ops := view.Ops.Or(0)
	for _, p := range n.history.last(2 * time.Second) {
		if window != Whole {
			ops = min(ops, ratio(p.usage.Ops, p.usage.Seconds))
		}
	}
	var reason string
	switch {
	case sampling:
		return
	case m.tap.Reporting() == 0 && !(view.TapCoverage > 0):
		reason = "no application reports to the tap"
	case ops >= noticeableOps && view.TapCoverage*view.Ops < ops/2:
		reason = "the tap covers only " + units.Percent(view.TapCoverage) + " of its commands"
	}
	if view.Blind != "" && reason != "" {
		reason = view.Blind + "; and " + reason
	}
	view.Blind = reason
}
