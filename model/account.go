package model

import "github.com/keyheat/keyheat/model/snapshot"

// account checks the keys that were seen against the node's exact commands, bytes and CPU.
func account(q *nodeQuery, all *reconciled, keys []estimate) (u snapshot.UnexplainedLoad) {
	if all.widest == nil || !q.view.Ops.Known() {
		return u
	}
	u.Source = all.widest.source
	u.Ops = all.widest.unexplainedOps
	u.ClumpedKey = all.widest.clumpedKey
	recent := q.node.polled.last(max(q.window.Length(), spikeMemory)).usage()
	u.InSpikes = max(q.usage.perSecond(q.usage.Spike), recent.perSecond(recent.Spike)) >= u.Ops/2
	u.NodeOps = max(q.view.Ops, recent.perSecond(recent.Ops).Or(0))
	// A source that counts every command has each key's bytes, or else its coverage shows the gap.
	switch {
	case all.groups != nil && all.groups.method == sampled:
		accountForSampledBytes(&u, q, all.groups.everyKey, keys)
	case all.widest.method == ranked:
		accountForRankedBytes(&u, q, all.widest.metBytes, keys)
	}
	accountForCPU(&u, q, keys)
	return u
}
