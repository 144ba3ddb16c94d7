package model

import "github.com/keyheat/keyheat/model/snapshot"

// estimateFromCounts makes the estimate of a source that counts commands, or returns nil if its history is empty.
// addDetail gives each key what only that source knows.
func estimateFromCounts(source snapshot.Source, h history, q *nodeQuery, addDetail func(*estimate, *keyCount, *Usage)) *sourceEstimate {
	window := h.last(q.window.Length())
	usage := window.usage()
	if usage.Seconds == 0 {
		return nil
	}
	ops := usage.perSecond(usage.Ops)
	nodeOps := max(q.view.Ops.Or(0), ops)
	r := &sourceEstimate{source: source, method: counted, running: true, coverage: ops / nodeOps, unseenOps: nodeOps - ops}
	r.unexplainedOps = snapshot.Unknown()
	r.unlistedOps = usage.perSecond(window.sample().floor) + r.unseenOps

	age := snapshot.Millis(max(q.now.Sub(window[0].end), 0) + window[0].slowest)
	counts := q.merger.top(window, q.quota.rows)
	r.keys = make([]estimate, len(counts))
	for i, count := range counts {
		e := &r.keys[i]
		*e = newEstimate(count, q.node.addr, source, counted)
		e.AgeMs = age
		e.Ops = usage.perSecond(count.served())
		e.OpsLow = e.Ops
		e.OpsHigh = e.Ops + usage.perSecond(count.missed)
		e.Share = min(e.Ops/nodeOps, 1).Or(0)
		e.Signals.ProvenOps = e.Ops
		e.setCommands(count)
		addDetail(e, count, &usage)
	}
	h.trendCells(q.query).setKeyTrends(r.keys)
	return r
}

// uncountedOps is the rate of the node's commands that a count lacks. It leaves out the latest surge, since counts come late.
func uncountedOps(view *snapshot.Node, coverage snapshot.Number) snapshot.Number {
	const tolerance = 1 - fullCoverage
	uncounted := view.Signals.SteadyOps - coverage*view.Ops
	if uncounted < 2*tolerance*view.Ops {
		return 0
	}
	return uncounted
}
