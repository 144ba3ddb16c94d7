package model

import (
	"slices"

	"github.com/keyheat/keyheat/internal/rule"
)

const (
	// WriteHeavy is the share of writes from which a stale read is likely to be a wrong one.
	WriteHeavy = 0.1
	// BigKey is the size at which moving a value around starts to cost more than it saves.
	BigKey = 256_000
)

// remediesFor lists the rules that would work on a read-hot key here, the best first.
func (s *Snapshot) remediesFor(row *Row) (kinds []rule.Kind) {
	if !(s.Listeners > 0) || row.WriteFraction >= WriteHeavy || row.ScriptFraction >= 0.5 || row.Truncated {
		return nil
	}
	small := !(row.Size > BigKey)
	if small {
		kinds = append(kinds, rule.Cache)
	}
	otherPrimary := func(n Node) bool { return n.Up && n.Role == Primary && n.Addr != row.Node }
	if small && !row.Missing() && s.Topology == "cluster" && slices.ContainsFunc(s.Nodes, otherPrimary) {
		kinds = append(kinds, rule.Copies)
	}
	ownReplica := func(n Node) bool {
		return n.Replication != nil && n.Replication.LinkUp && string(n.Replication.Primary) == row.Node
	}
	if slices.ContainsFunc(s.Nodes, ownReplica) {
		kinds = append(kinds, rule.ReplicaReads)
	}
	return slices.DeleteFunc(kinds, func(kind rule.Kind) bool {
		return slices.ContainsFunc(s.Mitigations, func(m Mitigation) bool { return m.Kind == kind && m.SameKey(row.Key) })
	})
}
