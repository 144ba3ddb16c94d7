package model

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/stats"
	"github.com/keyheat/keyheat/internal/redis/slot"
	"github.com/keyheat/keyheat/model/snapshot"
)

// maxGroups is how many groups of each kind a snapshot lists.
const maxGroups = 40

// group is a snapshot's group, with the exact bytes of its name.
type group struct {
	snapshot.Group
	rawName string
}

// nodeGroups holds a node's patterns, slots and callers.
type nodeGroups [sampledGroupings][]group

func newGroup(by grouping, rawName, tag, addr string, source snapshot.Source) group {
	escapeName := escape.Key
	if by == byCaller {
		escapeName = escape.Text
	}
	u := snapshot.Unknown()
	return group{rawName: rawName, Group: snapshot.Group{
		Name: escapeName(rawName), Tag: snapshot.OptionalString(escape.Key(tag)), Node: addr, Source: source,
		Ops: u, OpsLow: u, OpsHigh: u, WriteFraction: u, DistinctKeys: u, Share: u, CPU: u, Bandwidth: u, StoredKeys: u, BusiestKeyOps: u,
	}}
}

// SlotLoad is a slot's rates, from its node's own counters.
type SlotLoad struct {
	Slot             int
	Time             time.Time
	Keys, CPU, Bytes float64
}

// SetSlotLoads replaces what is known of the node's busiest slots. The caller must not change them afterwards.
func (m *Model) SetSlotLoads(addr string, loads []SlotLoad) {
	m.withNode(addr, func(n *node) { n.slotLoads = loads })
}

// groupsOf returns a node's groups, from a source that sees every key, or with from nil, from the keys that are listed.
func groupsOf(q *nodeQuery, from *sourceEstimate, keys []estimate) (groups nodeGroups) {
	if from == nil {
		groups = groupsOfListedKeys(keys, q.groups)
	} else {
		for by := range sampledGroupings {
			groups[by] = from.everyKey.groups(by, q.node.addr, from.source, q.quota.groups)
		}
	}
	groups[bySlot] = addSlotLoads(groups[bySlot], q.node, q.now)

	// More may have been learnt about the patterns since the older buckets were counted.
	for i := range groups[byPattern] {
		g := &groups[byPattern][i]
		if current := q.groups.patterns.Of(g.rawName); current != g.rawName {
			g.rawName = current
			g.Name = escape.Key(current)
		}
	}
	groups[byPattern] = sumGroups(groups[byPattern])
	for _, by := range []grouping{byPattern, bySlot} {
		for i := range groups[by] {
			groups[by][i].DistinctKeys = q.groups.distinctKeys(by, groups[by][i].rawName, q.now)
		}
	}
	return groups
}

// groups takes its intervals from the variance between buckets, since groups are not counted by burst.
func (s *scaledSample) groups(by grouping, addr string, source snapshot.Source, limit int) []group {
	counts, total := s.window.groups(by), s.total
	total.batchSquares = 0
	for _, b := range s.window {
		weight := b.overlap * b.sample.ops
		total.batchSquares += weight * weight
	}
	groups := make([]group, min(len(counts), limit))
	for i := range groups {
		c := &counts[i]
		g := newGroup(by, c.name, c.tag, addr, source)
		g.Share = snapshot.Number(s.share(c.ops))
		g.Ops = g.Share * snapshot.Number(s.nodeOps)
		g.WriteFraction = fraction(c.writes, c.ops)
		g.BusiestKeyOps = snapshot.Number(s.share(c.busiestKey) * s.nodeOps)
		low, high := shareInterval(&keyCount{ops: c.ops, keyDetail: keyDetail{batches: 2, squares: c.squares, products: c.products}}, &total)
		// The interval is never wider than if each run of one client's commands were all in one group.
		widestLow, widestHigh := stats.Wilson(min(c.ops/total.ops, 1), max(total.runs, 1))
		g.OpsLow, g.OpsHigh = s.rates(max(low, widestLow), min(high, widestHigh))
		groups[i] = g
	}
	return groups
}

func groupsOfListedKeys(keys []estimate, index *groupIndex) (groups nodeGroups) {
	add := func(by grouping, name, tag string, row *snapshot.Row, share snapshot.Number) {
		g := newGroup(by, name, tag, row.Node, row.Source)
		g.Ops = share * row.Ops
		g.OpsLow = share * row.OpsLow
		g.OpsHigh = share * row.OpsHigh
		g.Share = share * row.Share
		g.WriteFraction = row.WriteFraction
		g.BusiestKeyOps = g.Ops
		groups[by] = append(groups[by], g)
	}
	for i := range keys {
		row, name := &keys[i].Row, string(keys[i].Raw)
		add(byPattern, index.patterns.Of(name), "", row, 1)
		if row.Slot != nil {
			add(bySlot, strconv.Itoa(*row.Slot), slot.Tag(name), row, 1)
		}
		for _, instance := range row.Instances {
			add(byCaller, instance.Name, "", row, instance.Share)
		}
	}
	for by := range groups {
		groups[by] = sumGroups(groups[by])
	}
	return groups
}

func addSlotLoads(slots []group, n *node, now time.Time) []group {
	const lifetime = 20 * time.Second
	for _, load := range n.slotLoads {
		if now.Sub(load.Time) > lifetime {
			continue
		}
		name := strconv.Itoa(load.Slot)
		i := slices.IndexFunc(slots, func(g group) bool { return g.Name == name })
		if i < 0 {
			i = len(slots)
			slots = append(slots, newGroup(bySlot, name, "", n.addr, snapshot.SlotStats))
		}
		slots[i].CPU = snapshot.Number(load.CPU)
		slots[i].Bandwidth = snapshot.Number(load.Bytes)
		slots[i].StoredKeys = snapshot.Number(load.Keys)
	}
	return slots
}

// steadySlots ranks a node's slots over ten seconds or more, leaving out any that has cooled since.
func steadySlots(q *nodeQuery, current []group) []snapshot.Group {
	longer := q.node.polled.last(max(q.window.Length(), 10*time.Second))
	slots := newScaledSample(longer, longer.usage(), q.now).groups(bySlot, q.node.addr, snapshot.Sample, maxGroups)
	return plainGroups(slices.DeleteFunc(slots, func(g group) bool {
		if i := slices.IndexFunc(current, func(c group) bool { return c.Name == g.Name }); i >= 0 {
			return g.Ops > 2*current[i].OpsHigh
		}
		return g.Share > 0.1
	}))
}

// sumGroups adds up the groups that have one name, and returns the busiest. A sum
// has the node of its first group, and its share of that node.
func sumGroups(groups []group) []group {
	sums, positions := make([]group, 0, len(groups)), make(map[string]int, len(groups))
	for i := range groups {
		g := &groups[i]
		if position, seen := positions[g.rawName]; seen {
			sums[position].add(g)
		} else {
			positions[g.rawName] = len(sums)
			sums = append(sums, *g)
		}
	}
	slices.SortFunc(sums, func(a, b group) int {
		return cmp.Or(cmp.Compare(b.Ops, a.Ops), cmp.Compare(b.Bandwidth, a.Bandwidth), cmp.Compare(a.Name, b.Name))
	})
	return sums[:min(len(sums), maxGroups)]
}

func (g *group) add(other *group) {
	if other.Node == g.Node {
		g.Share += other.Share
		g.BusiestKeyOps = max(g.BusiestKeyOps, other.BusiestKeyOps)
	}
	g.WriteFraction = (g.WriteFraction*g.Ops + other.WriteFraction*other.Ops) / (g.Ops + other.Ops)
	// The errors are independent, so they add in quadrature.
	under := math.Hypot(float64(g.Ops-g.OpsLow), float64(other.Ops-other.OpsLow))
	over := math.Hypot(float64(g.OpsHigh-g.Ops), float64(other.OpsHigh-other.Ops))
	g.Ops += other.Ops
	g.OpsLow = g.Ops - snapshot.Number(under)
	g.OpsHigh = g.Ops + snapshot.Number(over)
}

// sumAcrossNodes adds up one kind of group over all nodes.
func sumAcrossNodes(nodes []nodeResult, by grouping) []snapshot.Group {
	var all []group
	for i := range nodes {
		all = append(all, nodes[i].groups[by]...)
	}
	// The first of each name is then the one from its busiest node.
	sortDescending(all, func(g *group) snapshot.Number { return g.Ops })
	return plainGroups(sumGroups(all))
}

func plainGroups(groups []group) []snapshot.Group {
	plain := make([]snapshot.Group, len(groups))
	for i := range groups {
		plain[i] = groups[i].Group
	}
	return plain
}
