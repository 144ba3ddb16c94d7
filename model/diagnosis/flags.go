package diagnosis

import (
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

const saturatedCPU = 0.9

// flagNode sets Skewed and Saturated.
func flagNode(d *diagnosis, n *snapshot.Node) {
	// The excess over 1 is compared, since three quarters of a ratio near 1 would never be left behind.
	n.Skewed = d.flags.exceeds(n, "skewed", n.Skew.Worst-1, snapshot.Number(d.thresholds.Skew-1))
	n.Saturated = d.flags.exceeds(n, "saturated", n.CPU, saturatedCPU)
}

// flagSlots sets Hot in the node's slots, and where the snapshot lists them.
func flagSlots(d *diagnosis, n *snapshot.Node) {
	for i := range n.Signals.Slots {
		slot := &n.Signals.Slots[i]
		stays := d.thresholds.isSlotHotAt(slot, (slot.Ops-slot.BusiestKeyOps)/ClearBelow)
		slot.Hot = d.flags.hold(flag{condition: hotSlotCondition, node: n.Addr, name: slot.Name}, d.thresholds.IsHotSlot(slot), stays)
		if !slot.Hot {
			continue
		}
		for j := range d.Slots {
			if listed := &d.Slots[j]; listed.Name == slot.Name && listed.Node == n.Addr {
				listed.Hot = true
			}
		}
	}
}

// flagKeys sets Hot in each row, and notes the keys that may be about to be.
func flagKeys(d *diagnosis) {
	// A rising key gets this long to prove hot, before its node is called blind.
	const timeToProve = time.Second
	for i := range d.Keys {
		row := &d.Keys[i]
		if row.CopyOf != nil {
			continue
		}
		proven := d.thresholds.IsHotAt(row, row.Signals.ProvenOps)
		// What is wrong with a key depends on its type and size, which are a moment away.
		waits := proven && row.Signals.AwaitsProbe
		row.Hot = d.flags.hold(keyFlag(hotKeyCondition, row.Key), proven && !waits, d.thresholds.staysHot(row))
		if waits {
			d.Pending = true
		}
		if waits || row.Hot {
			continue
		}
		suspect := looksHot(d.thresholds, row) || looksHeavy(d.thresholds, row, d.Node(row.Node))
		doubtful := isTooThinToClear(d.thresholds, row)
		if suspect || doubtful || row.OpsLow > 0 && d.thresholds.IsHotAt(row, row.Ops) {
			d.flags.noteUnsettled(row.Node)
		}
		if doubtful && d.Window == snapshot.Live && d.flags.metFor(keyFlag("in doubt", row.Key)) < 2*timeToProve {
			d.Pending = true
		}
		switch {
		case !suspect:
			// A key that is well over the threshold is no all-clear, though it is too early to warn of it.
			d.Pending = d.Pending || d.Window == snapshot.Live && row.OpsLow > 0 && d.thresholds.IsHotAt(row, row.Ops/1.5)
		case d.Window == snapshot.Live && d.flags.metFor(keyFlag("looks hot", row.Key)) < timeToProve:
			d.Pending = true
		case d.unproven == nil:
			d.unproven = row
		}
	}
}

// isTooThinToClear reports whether a key has a large share of a sample that is too small to show that it is under the threshold.
func isTooThinToClear(t Thresholds, row *snapshot.Row) bool {
	const largeShare = 0.15
	mayBeFarHigher := row.Share >= largeShare && row.OpsHigh >= 2*row.Ops && t.IsHotAt(row, 2*row.Ops)
	return row.OpsLow > 0 && (mayBeFarHigher || row.OpsLow < row.Ops/2 && t.IsHotAt(row, row.Ops))
}

// looksHeavy reports whether a key is over the threshold of bytes or CPU, and has most of its node's.
// Such a key can have too few commands for a sample to prove that.
func looksHeavy(t Thresholds, row *snapshot.Row, n *snapshot.Node) bool {
	hasMost := row.Bandwidth >= n.Signals.ClientBytes/2 || credibleCPU(row) >= n.CPU/2
	return row.OpsLow > 0 && hasMost && t.IsHotAt(row, row.Ops)
}

// looksHot reports whether a key is far over the threshold, whatever its sample proves.
// Large requests leave only a few commands of sample, and then it is enough to be near the threshold.
func looksHot(t Thresholds, row *snapshot.Row) bool {
	mayBeHotByBytes := float64(row.Bandwidth) >= t.Bandwidth/2 && row.OpsHigh >= 2*row.Ops
	return row.Share >= 0.2 && (t.IsHotAt(row, row.Ops/2) || mayBeHotByBytes)
}
