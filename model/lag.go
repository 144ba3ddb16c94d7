package model

import (
	"slices"
	"time"
)

// offset is how far a primary's replication stream had come at some time.
type offset struct {
	time  time.Time
	bytes int64
}

func (n *node) recordOffset(reading Poll) {
	const kept = int(time.Minute / Tick)
	if reading.ReplicationID != n.reading.ReplicationID {
		n.offsets = nil
	}
	if len(n.offsets) == kept {
		n.offsets = slices.Delete(n.offsets, 0, 1)
	}
	n.offsets = append(n.offsets, offset{reading.Time, reading.Offset})
}

// replication measures a replica's lag as the age of the oldest write that its
// primary was seen to have and it has not. INFO's own lag field is only the
// time since the last acknowledgement.
func (n *node) replication(nodes []*node, view *Node, window Window) *Replication {
	if view.Role != Replica || !view.Up {
		return nil
	}
	usage := n.history.last(window.length()).usage()
	r := &Replication{LinkUp: n.reading.LinkUp, Ops: ratio(usage.Replicated, usage.Seconds), LagMs: Unknown(), LagBytes: Unknown()}
	at := slices.IndexFunc(nodes, func(other *node) bool {
		return other.reading.Role == Primary && other.reading.ReplicationID == n.reading.ReplicationID
	})
	if at < 0 {
		return r
	}
	primary := nodes[at]
	r.Primary = OptionalString(primary.addr)
	if primary.fault != "" {
		return r
	}
	r.LagMs, r.LagBytes = 0, 0
	for _, seen := range primary.offsets {
		if behind := seen.bytes - n.reading.Offset; behind > 0 && !seen.time.After(n.reading.Time) {
			r.LagMs, r.LagBytes = max(r.LagMs, millis(n.reading.Time.Sub(seen.time))), Number(behind)
		}
	}
	return r
}
