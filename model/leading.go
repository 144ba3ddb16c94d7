package model

import (
	"cmp"
	"slices"
)

// Ranking is a figure to rank keys by.
type Ranking string

const (
	ByOps   Ranking = "ops"
	ByBytes Ranking = "bytes"
	ByCPU   Ranking = "cpu"
)

// Compare puts the larger first. Ops go by demand, so that a key does not vanish just as a remedy works.
func (by Ranking) Compare(a, b *Row) int {
	switch by {
	case ByBytes:
		return cmp.Compare(b.Bandwidth, a.Bandwidth)
	case ByCPU:
		return cmp.Compare(b.CPU, a.CPU)
	}
	return cmp.Compare(b.Demand(), a.Demand())
}

// Top returns a copy of the snapshot with only so many keys, and so many
// groups of each kind. Hot keys are kept before any others, however they rank.
func (s *Snapshot) Top(keys, groups int, by Ranking) *Snapshot {
	rows := make([]*Row, len(s.Keys))
	for i := range rows {
		rows[i] = &s.Keys[i]
	}
	slices.SortStableFunc(rows, func(a, b *Row) int {
		if a.Hot == b.Hot {
			return by.Compare(a, b)
		} else if a.Hot {
			return -1
		}
		return 1
	})
	rows = rows[:min(len(rows), keys)]
	slices.SortStableFunc(rows, func(a, b *Row) int {
		if by == ByBytes || by == ByCPU {
			return by.Compare(a, b)
		}
		return cmp.Compare(b.Ops, a.Ops)
	})

	short := *s
	short.Keys = make([]Row, len(rows))
	for i, row := range rows {
		short.Keys[i] = *row
	}
	for _, list := range []*[]Group{&short.Patterns, &short.Slots, &short.Callers} {
		*list = (*list)[:min(len(*list), groups)]
	}
	if s.Scan != nil {
		short.Scan = new(*s.Scan)
		short.Scan.Keys = s.Scan.Keys[:min(len(s.Scan.Keys), keys)]
	}
	return &short
}

// SameFindings reports whether the two differ at most in their figures.
func (s *Snapshot) SameFindings(other *Snapshot) bool {
	return slices.EqualFunc(s.Findings, other.Findings, func(a, b Finding) bool {
		return a.Kind == b.Kind && a.Node == b.Node && a.Severity == b.Severity
	})
}
