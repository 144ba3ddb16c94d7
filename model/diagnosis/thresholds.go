package diagnosis

import "github.com/keyheat/keyheat/model/snapshot"

// Thresholds say when a key is hot and a node is skewed.
type Thresholds struct {
	// A key is hot with Share of its node and MinOps, or with Ops, or with Bandwidth, or with CPU, which is a share of a core.
	Share, MinOps, Ops, Bandwidth, CPU float64
	// Skew is a node's load over the median of its peers.
	Skew float64
}

// DefaultThresholds returns the thresholds that apply when the user sets none.
func DefaultThresholds() Thresholds {
	return Thresholds{Share: 0.1, MinOps: 1000, Ops: 10_000, Bandwidth: 10e6, CPU: 0.3, Skew: 2}
}

const (
	// WriteHeavy is the share of writes from which a stale read is likely to be a wrong one.
	WriteHeavy = 0.1
	// BigKey is the size at which moving a value around starts to cost more than it saves.
	BigKey = 256_000
	// SmallestBigKey is the size from which a key counts as big if its bytes, and not its rate, make it hot.
	SmallestBigKey = 10_000
	// SlowCommandSeconds is the time for one call from which a command is slow.
	SlowCommandSeconds = 100e-6
)

// IsHotAt reports whether the key would be hot at the given rate, with its other figures in proportion.
func (t Thresholds) IsHotAt(row *snapshot.Row, ops snapshot.Number) bool {
	scale := ops / row.Ops
	return t.isHot(ops, row.Share*scale, row.Bandwidth*scale) || float64(credibleCPU(row)*scale) >= t.CPU
}

// credibleCPU is unknown for a small key whose CPU is derived from its node's mean for each command.
// A command is slow only on a big key, so a high mean must be some other key's doing.
func credibleCPU(row *snapshot.Row) snapshot.Number {
	if row.Derived.CPU && !(row.Size >= SmallestBigKey) {
		return snapshot.Unknown()
	}
	return row.CPU
}

// HotOps is the lowest rate at which a key is hot by its commands alone, on a node with this rate.
func (t Thresholds) HotOps(nodeOps snapshot.Number) snapshot.Number {
	return min(max(snapshot.Number(t.Share)*nodeOps, snapshot.Number(t.MinOps)), snapshot.Number(t.Ops))
}

func (t Thresholds) isHot(ops, share, bandwidth snapshot.Number) bool {
	return float64(share) >= t.Share && float64(ops) >= t.MinOps || float64(ops) >= t.Ops || float64(bandwidth) >= t.Bandwidth
}

// staysHot reports whether a key that is flagged is still near enough to the threshold to keep its flag.
func (t Thresholds) staysHot(row *snapshot.Row) bool { return t.IsHotAt(row, row.Ops/ClearBelow) }

// IsHotSlot reports whether a slot is surely hot even without its busiest key.
func (t Thresholds) IsHotSlot(slot *snapshot.Group) bool {
	return t.isSlotHotAt(slot, (slot.Ops-slot.BusiestKeyOps)*slot.OpsLow/slot.Ops)
}

func (t Thresholds) isSlotHotAt(slot *snapshot.Group, ops snapshot.Number) bool {
	return t.isHot(ops, slot.Share*ops/slot.Ops, snapshot.Unknown())
}
