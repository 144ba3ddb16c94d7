package model

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/keyheat/keyheat/internal/base/topk"
	"github.com/keyheat/keyheat/internal/redis/slot"
)

// grouping is a way to add a node's traffic up, other than by key.
type grouping int

const (
	byPattern grouping = iota
	bySlot
	byCaller
	// The rest are INFO's exact counts.
	byCommand
	byError
	groupings

	sampledGroupings = byCommand
)

// groupCount is a group's weighted traffic in some stretch of time.
type groupCount struct {
	name string
	// tag is the hash tag of a slot's busiest key, or the type of key that a command is for.
	tag              string
	ops, writes, cpu float64
	// busiestKey is the weight of a slot's busiest key.
	busiestKey float64
	// In a window's sum, these are as in a keyCount, with each bucket as one batch.
	squares, products float64
}

// groups adds up the window's groups of one kind, busiest first.
func (w windowBuckets) groups(by grouping) (sums []groupCount) {
	if len(w) == 0 {
		return nil
	}
	// Slots seldom recur from bucket to bucket, and the other groups nearly always do.
	expected := len(w[0].groups[by])
	if by == bySlot {
		expected *= len(w)
	}
	positions := make(map[string]int, expected)
	sums = make([]groupCount, 0, expected)
	for _, b := range w {
		scale := b.overlap
		for _, g := range b.groups[by] {
			position, seen := positions[g.name]
			if !seen {
				position = len(sums)
				positions[g.name] = position
				sums = append(sums, groupCount{name: g.name, tag: g.tag})
			}
			sum, ops := &sums[position], scale*g.ops
			sum.ops += ops
			sum.writes += scale * g.writes
			sum.cpu += scale * g.cpu
			sum.busiestKey += scale * g.busiestKey
			sum.squares += ops * ops
			sum.products += ops * scale * b.sample.ops
		}
	}
	sortGroupCounts(sums)
	return sums
}

// sortGroupCounts counts a microsecond as a call, so that a rare, slow command keeps its place.
func sortGroupCounts(groups []groupCount) {
	slices.SortFunc(groups, func(a, b groupCount) int {
		if first, second := a.ops+1e6*a.cpu, b.ops+1e6*b.cpu; first != second {
			return cmp.Compare(second, first)
		}
		return cmp.Compare(a.name, b.name)
	})
}

// groupCounter counts a node's groups until its counter is closed.
type groupCounter struct {
	index     *groupIndex
	summaries [sampledGroupings]*topk.Summary[groupCount]
}

func newGroupCounter(index *groupIndex) *groupCounter {
	const capacity = 128
	c := &groupCounter{index: index}
	for by := range c.summaries {
		c.summaries[by] = topk.New[groupCount](capacity)
	}
	return c
}

// entry returns a group's entry to add to, which is valid until the next call.
func (c *groupCounter) entry(by grouping, name []byte) *topk.Entry[groupCount] {
	entry, fresh := c.summaries[by].Add(maphash.Bytes(c.index.seed, name), 0)
	if fresh {
		entry.Value = groupCount{name: string(name)}
	}
	return entry
}

// addKey counts a key in its pattern and its slot. It stands for the given number of keys like it.
func (c *groupCounter) addKey(key *topk.Entry[openKey], standsFor float64) {
	ops, name := key.Weight-key.Value.sizeBonus, string(key.Value.name)
	add := func(by grouping, groupName []byte) *groupCount {
		entry := c.entry(by, groupName)
		entry.Weight += standsFor * ops
		entry.Value.writes += standsFor * key.Value.writes
		return &entry.Value
	}
	patternGroup := add(byPattern, c.index.patterns.Learn(name))
	c.index.addKey(byPattern, patternGroup.name, key.ID)
	if !c.index.hasSlots || key.Value.truncated {
		return
	}
	var digits [8]byte
	slotGroup, tag := add(bySlot, strconv.AppendInt(digits[:0], int64(slot.Of(name)), 10)), slot.Tag(name)
	if ops > slotGroup.busiestKey {
		slotGroup.busiestKey = ops
		slotGroup.tag = tag[:min(len(tag), usualKeyBytes)]
	}
	if tag != "" {
		c.index.addKey(bySlot, slotGroup.name, key.ID)
	}
}

// counts returns the groups of each kind, busiest first. The poll gives the commands and the errors.
func (c *groupCounter) counts(poll *Poll) (all [groupings][]groupCount) {
	for by, summary := range c.summaries {
		for entry := range summary.All() {
			entry.Value.ops = entry.Weight
			all[by] = append(all[by], entry.Value)
		}
	}
	all[byCommand] = callGroups(poll.Commands)
	all[byError] = callGroups(poll.Errors)
	for _, groups := range all {
		sortGroupCounts(groups)
	}
	return all
}

func callGroups(calls []CallCount) []groupCount {
	groups := make([]groupCount, len(calls))
	for i, c := range calls {
		groups[i] = groupCount{name: c.Name, tag: c.KeyType, ops: c.Count, cpu: c.Seconds}
		if c.Write {
			groups[i].writes = c.Count
		}
	}
	return groups
}

func (c *groupCounter) reset() {
	for _, summary := range c.summaries {
		summary.Reset()
	}
}
