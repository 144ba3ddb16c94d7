package model

import (
	"cmp"
	"slices"
	"time"
)

// wholeCoverage is the share of a node's commands from which a source is taken to
// see them all. Its counts and INFO's never cover quite the same time.
const wholeCoverage = 0.9

// counted is one window of a source that counts commands, and does not sample them.
type counted struct {
	source Source
	usage  Usage
	rows   []candidate
	most   int
	// unseen is the rate of the node's commands that it lacks, and unlisted the most that a key without a row can have.
	coverage, unseen, unlisted Number
}

// counted is nil if the history is empty.
func (m *Model) counted(source Source, h history, view *Node, now time.Time, window Window) *counted {
	parts := h.last(window.length())
	c := &counted{source: source, usage: parts.usage(), most: m.rowsPerNode()}
	if c.usage.Seconds == 0 {
		return nil
	}
	ops := c.perSecond(c.usage.Ops)
	nodeOps := max(view.Ops.Or(0), ops)
	counts, total := m.merger.merge(parts)
	c.coverage, c.unseen = ratio(float64(ops), float64(nodeOps)), nodeOps-ops
	c.unlisted = c.perSecond(total.floor) + c.unseen

	counts = counts[:min(len(counts), c.most)]
	trends := h.trendCells(now, m.config.Start, window).keyTrends(counts)
	age := millis(max(now.Sub(parts[0].end), 0) + parts[0].slowest)
	c.rows = make([]candidate, len(counts))
	for i, count := range counts {
		row := &c.rows[i]
		*row = newCandidate(count, view.Addr, c.perSecond(count.served()))
		row.Source, row.AgeMs, row.Trend, row.Share = source, age, trends[i], min(ratio(float64(row.Ops), float64(nodeOps)), 1).Or(0)
		row.OpsLow, row.OpsHigh = row.Ops, row.Ops+c.perSecond(count.missed)
	}
	return c
}

func (c *counted) perSecond(n float64) Number { return Number(n / c.usage.Seconds) }

// over sets its keys beside another source's. The two may have seen the same
// commands, so a row takes its rate from one of them and never from both: from the
// count, unless the other shows callers that it lacks. finish adds what either knows besides.
func (c *counted) over(others []candidate, finish func(row, own, other *candidate)) []candidate {
	covered, byID := c.coverage >= wholeCoverage, make(map[uint64]*candidate, len(others))
	for i := range others {
		byID[others[i].id] = &others[i]
	}
	all := slices.Clone(c.rows)
	for i := range all {
		row, other := &all[i], byID[all[i].id]
		if !covered && other != nil {
			row.OpsHigh = max(min(other.OpsHigh, row.OpsHigh+c.unseen), row.OpsHigh)
		} else if !covered {
			row.OpsHigh += c.unseen
		}
		// A script is counted once, however many commands a sample shows it to run.
		if other != nil && (row.Ops < other.OpsLow/2 || !covered && (row.Ops < other.OpsLow || row.ScriptFraction >= 0.5 && row.Ops < other.Ops)) {
			*row = *other
		} else if other != nil {
			row.takeDetailFrom(other)
		}
		finish(row, &c.rows[i], other)
		delete(byID, row.id)
	}
	// Where it sees all, a key that it does not list is a rare one that a burst met by chance.
	for _, other := range others {
		if byID[other.id] != nil && (!covered || other.OpsLow > c.unlisted || other.Demand() > other.Ops) {
			all = append(all, other)
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(b.Demand(), a.Demand()) })
	leading := min(len(all), c.most)
	return append(all[:leading], slices.DeleteFunc(all[leading:], func(row candidate) bool { return !row.notable })...)
}

// takeDetailFrom adds what a sample knows and a count may not.
func (c *candidate) takeDetailFrom(other *candidate) {
	if len(other.Commands) > len(c.Commands) || len(other.Commands) > 0 && c.ScriptFraction >= 0.5 {
		c.Commands = other.Commands
	}
	if c.Source == TapSource {
		c.SeenFrom = other.SeenFrom
		c.count.wholeValues = c.count.served() * other.count.wholeValues / other.count.ops
	}
}

// steadyOps leaves out a node's latest surge, since counts come late.
func (n *node) steadyOps(view *Node, window Window) Number {
	ops := view.Ops.Or(0)
	for _, p := range n.history.last(2 * time.Second) {
		if window != Whole {
			ops = min(ops, ratio(p.usage.Ops, p.usage.Seconds))
		}
	}
	return ops
}

// blindOnlyIf takes the reason why a count does not stand in for the other sources, which is empty if it does.
func (n *Node) blindOnlyIf(reason string) {
	if n.Blind != "" && reason != "" {
		reason = n.Blind + "; and " + reason
	}
	n.Blind = reason
}
