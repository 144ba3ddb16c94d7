package diagnosis

import "github.com/keyheat/keyheat/model/snapshot"

// Thresholds say when a key is hot and a node is skewed.
type Thresholds struct {
	// A key is hot with Share of its node and MinOps, or with Ops, or with Bandwidth.
	Share, MinOps, Ops, Bandwidth float64
	// Skew is a node's load over the median of its peers.
	Skew float64
}

// DefaultThresholds returns the thresholds that apply when the user sets none.
func DefaultThresholds() Thresholds {
	return Thresholds{Share: 0.1, MinOps: 1000, Ops: 10_000, Bandwidth: 10e6, Skew: 2}
}

const (
	// WriteHeavy is the share of writes from which a stale read is likely to be a wrong one.
	WriteHeavy = 0.1
	// BigKey is the size at which moving a value around starts to cost more than it saves.
	BigKey = 256_000
	// SmallestBigKey is the size from which a key counts as big if its bytes, and not its rate, make it hot.
	SmallestBigKey = 10_000
)

// IsHotAt reports whether the key would be hot at the given rate, with its share and its bytes in proportion.
func (t Thresholds) IsHotAt(row *snapshot.Row, ops snapshot.Number) bool {
	scale := ops / row.Ops
	return t.isHot(ops, row.Share*scale, row.Bandwidth*scale)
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
