package model

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/axiomhq/hyperloglog"

	"github.com/keyheat/keyheat/internal/base/pattern"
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

// groupCount is a group's weighted traffic in some span of time.
type groupCount struct {
	name string
	// tag is a slot's hash tag, as its heaviest key has it, or the type that a command is for.
	tag string
	// largest is the weight of its heaviest key.
	ops, writes, largest, cpu float64
	// In a span's sum these are as a key's, with each slice as one batch.
	squares, products float64
}

// groups adds up the span's groups of one kind, heaviest first.
func (s span) groups(by grouping) (sums []groupCount) {
	positions := map[string]int{}
	if len(s) > 0 {
		sums = make([]groupCount, 0, len(s[0].groups[by])*min(len(s), 3))
	}
	for _, p := range s {
		scale := p.scale
		if by >= sampledGroupings {
			scale = p.overlap
		}
		for _, g := range p.groups[by] {
			at, seen := positions[g.name]
			if !seen {
				at, positions[g.name], sums = len(sums), len(sums), append(sums, groupCount{name: g.name, tag: g.tag})
			}
			sum := &sums[at]
			sum.ops, sum.writes, sum.largest, sum.cpu = sum.ops+scale*g.ops, sum.writes+scale*g.writes, sum.largest+scale*g.largest, sum.cpu+scale*g.cpu
			sum.squares, sum.products = sum.squares+scale*g.ops*scale*g.ops, sum.products+scale*g.ops*scale*p.sample.ops
		}
	}
	sortGroups(sums)
	return sums
}

// sortGroups counts a microsecond as a call, so that a rare, slow command keeps its place.
func sortGroups(groups []groupCount) {
	slices.SortFunc(groups, func(a, b groupCount) int {
		return cmp.Or(cmp.Compare(b.ops+1e6*b.cpu, a.ops+1e6*a.cpu), cmp.Compare(a.name, b.name))
	})
}

func (a allowance) heaviestGroups(by grouping, groups []groupCount) []groupCount {
	keep := max(a.keys/8, 8)
	if by == byCommand {
		keep = 16
	}
	return slices.Clone(groups[:min(len(groups), keep)])
}

// grouper is what the nodes' groups share.
type grouper struct {
	seed     maphash.Seed
	cluster  bool
	patterns *pattern.Finder
	// keys counts the distinct keys of patterns and of hash tags' slots.
	keys [bySlot + 1]map[string]*distinctKeys
	aged time.Time
}

// distinctKeys counts in two generations, so that it forgets.
type distinctKeys struct {
	current, earlier *hyperloglog.Sketch
	count            Number
	counted          time.Time
}

func newGrouper(seed maphash.Seed) *grouper {
	return &grouper{seed: seed, patterns: pattern.New(), keys: [...]map[string]*distinctKeys{{}, {}}}
}

func (g *grouper) countKey(by grouping, name string, id uint64) {
	const maxSketches = 256
	d := g.keys[by][name]
	if d == nil {
		if len(g.keys[by]) >= maxSketches {
			// Those that no snapshot has listed make room.
			maps.DeleteFunc(g.keys[by], func(_ string, other *distinctKeys) bool { return other.counted.IsZero() })
		}
		if len(g.keys[by]) >= maxSketches {
			return
		}
		d = &distinctKeys{}
		g.keys[by][name] = d
	}
	if d.current == nil {
		d.current = newSketch()
	}
	d.current.InsertHash(id)
}

func (g *grouper) age(now time.Time) {
	const generation = 30 * time.Second
	if now.Sub(g.aged) < generation {
		return
	}
	g.aged = now
	for _, all := range g.keys {
		maps.DeleteFunc(all, func(_ string, d *distinctKeys) bool {
			d.current, d.earlier, d.counted = nil, d.current, time.Time{}
			return d.earlier == nil
		})
	}
}

func (g *grouper) distinct(by grouping, name string, now time.Time) Number {
	d := g.keys[by][name]
	if d == nil {
		return Unknown()
	}
	// An estimate is slow to make, and changes slowly.
	if now.Sub(d.counted) >= time.Second {
		d.count, d.counted = estimateUnion(d.current, d.earlier), now
	}
	return d.count
}

// groupTally counts a node's groups until the next reading.
type groupTally struct {
	*grouper
	counts [sampledGroupings]*topk.Summary[groupCount]
}

func newGroupTally(g *grouper) *groupTally {
	const capacity = 128
	t := &groupTally{grouper: g}
	for by := range t.counts {
		t.counts[by] = topk.New[groupCount](capacity)
	}
	return t
}

func (t *groupTally) entry(by grouping, name []byte) *topk.Entry[groupCount] {
	entry, fresh := t.counts[by].Add(maphash.Bytes(t.seed, name), 0)
	if fresh {
		entry.Value = groupCount{name: string(name)}
	}
	return entry
}

// caller returns an entry to add to, which is valid until the next call.
func (t *groupTally) caller(name []byte) *topk.Entry[groupCount] { return t.entry(byCaller, name) }

// addKey counts a key that stands for so many like it.
func (t *groupTally) addKey(key *topk.Entry[tallied], standsFor float64) {
	ops := key.Weight - key.Value.bulk
	add := func(entry *topk.Entry[groupCount]) *groupCount {
		entry.Weight += standsFor * ops
		entry.Value.writes += standsFor * key.Value.writes
		return &entry.Value
	}
	name := string(key.Value.name)
	t.countKey(byPattern, add(t.entry(byPattern, t.patterns.Learn(name))).name, key.ID)
	if !t.cluster || key.Value.truncated {
		return
	}
	var number [8]byte
	g, tag := add(t.entry(bySlot, strconv.AppendInt(number[:0], int64(slot.Of(name)), 10))), slot.Tag(name)
	if ops > g.largest {
		g.largest, g.tag = ops, tag[:min(len(tag), usualKeyBytes)]
	}
	if tag != "" {
		t.countKey(bySlot, g.name, key.ID)
	}
}

func (t *groupTally) seal(s *slice, reading Poll, keep allowance) {
	var all [groupings][]groupCount
	for by, counts := range t.counts {
		for entry := range counts.All() {
			entry.Value.ops = entry.Weight
			all[by] = append(all[by], entry.Value)
		}
	}
	for by, exact := range map[grouping][]CallCount{byCommand: reading.Commands, byError: reading.Errors} {
		for _, calls := range exact {
			count := groupCount{name: calls.Name, tag: calls.On, ops: calls.Count, cpu: calls.Seconds}
			if calls.Write {
				count.writes = calls.Count
			}
			all[by] = append(all[by], count)
		}
	}
	for by := range groupings {
		sortGroups(all[by])
		s.groups[by] = keep.heaviestGroups(by, all[by])
	}
}

func (t *groupTally) reset() {
	for _, counts := range t.counts {
		counts.Reset()
	}
}
