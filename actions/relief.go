package actions

import (
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// addReliefLine says how much load the key's node will lose. spared is in ops a second, and suffix ends the sentence.
func addReliefLine(p *planner, k *targetKey, spared snapshot.Number, suffix string) {
	ops := p.traffic.nodeOps(k.node)
	// For a big key, ops understate the load, so the bandwidth is given too.
	var bytes string
	if each := snapshot.Number(k.live.bandwidth / k.live.onPrimary); each >= 10e3 {
		bytes = " (" + units.Bandwidth(each*spared.Or(snapshot.Number(k.live.onPrimary))) + " less)"
	}
	switch {
	case k.live.onPrimary == 0:
		p.plan.addLine("relief", "none now: the key is not among the busy ones of %s", k.node.addr)
	case !spared.Known():
		p.plan.addLine("relief", "at most the key's %s ops/s%s%s", units.Count(k.live.onPrimary), bytes, suffix)
	case spared < 1:
		p.plan.addLine("relief", "none")
	case !ops.Known():
		p.plan.addLine("relief", "about %s ops/s fewer on %s%s", units.Count(spared), k.node.addr, bytes+suffix)
	default:
		p.plan.addLine("relief", "%s from %s to about %s ops/s%s", k.node.addr, units.Count(ops), units.Count(max(ops-spared, 0)),
			bytes+suffix)
	}
}
