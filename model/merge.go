package model

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// merger adds up the key counts of several slices, in memory that it reuses.
type merger struct {
	positions map[uint64]int
	counts    []keyCount
	ranked    []*keyCount
}

// merge returns the span's keys, heaviest first, and the sample that they are
// part of. The keys are valid until the next merge.
func (m *merger) merge(parts span) ([]*keyCount, sampleTotal) {
	if m.positions == nil {
		m.positions = map[uint64]int{}
	}
	clear(m.positions)
	m.counts, m.ranked = m.counts[:0], m.ranked[:0]

	var total sampleTotal
	for _, p := range parts {
		total.add(p.sample, p.scale)
		for i := range p.keys {
			key := &p.keys[i]
			at, seen := m.positions[key.id]
			if !seen {
				at = len(m.counts)
				m.positions[key.id] = at
				m.counts = append(m.counts, keyCount{id: key.id, name: key.name, keyDetail: keyDetail{db: key.db, truncated: key.truncated}})
			}
			m.counts[at].add(key, p.scale)
			// Every slice's floor is added below, but applies only where the key is absent.
			m.counts[at].missed += p.scale * (key.missed - p.sample.floor)
		}
	}
	for i := range m.counts {
		m.counts[i].missed = max(m.counts[i].missed+total.floor, 0)
		m.ranked = append(m.ranked, &m.counts[i])
	}
	// Ties go by name, so that equal keys keep their places from frame to frame, and from run to run.
	slices.SortFunc(m.ranked, func(a, b *keyCount) int {
		if first, second := a.ops+a.bulk, b.ops+b.bulk; first != second {
			return cmp.Compare(second, first)
		}
		return cmp.Or(strings.Compare(a.name, b.name), a.db-b.db)
	})
	return m.ranked, total
}

// join makes one slice of consecutive ones.
func (m *merger) join(h history, keep allowance) *slice {
	return m.sum(h.last(Whole.length()), h[0].start, h[len(h)-1].end, keep)
}

func (m *merger) sum(parts span, start, end time.Time, keep allowance) *slice {
	joined := &slice{start: start, end: end}
	for _, p := range parts {
		joined.slowest = max(joined.slowest, p.slowest)
	}
	joined.usage, joined.distinct = parts.usage(), parts.distinct()
	for by := range groupings {
		joined.groups[by] = keep.heaviestGroups(by, parts.groups(by))
	}

	var keys []*keyCount
	keys, joined.sample = m.merge(parts)
	room := joined.makeRoom(keep, len(keys))
	for _, key := range keys {
		if room.take(key.id, len(key.name), key.ops+key.missed) {
			joined.keys = append(joined.keys, *key)
		}
	}
	return joined
}
