package model

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/slot"
)

// maxGroups is how many of each kind a snapshot lists.
const maxGroups = 40

// Group is the traffic of a pattern of keys, a slot or a caller.
type Group struct {
	// Name is the pattern, the slot's number or the caller.
	Name string         `json:"name"`
	Tag  OptionalString `json:"tag,omitempty"`
	// Source says whether every key counts, or only the leading keys.
	Source Source `json:"source"`

	Ops           Number `json:"ops_per_sec"`
	OpsLow        Number `json:"ops_per_sec_low"`
	OpsHigh       Number `json:"ops_per_sec_high"`
	WriteFraction Number `json:"write_fraction"`
	// DistinctKeys were seen in the last minute, so there are at least as many.
	DistinctKeys Number `json:"distinct_keys"`

	// Node is where it is busiest, and Share its part of that node's commands.
	Node  string `json:"node"`
	Share Number `json:"share"`
	// Hot is set in a slot that would be hot even without its busiest key.
	Hot bool `json:"hot"`

	// Only a node's slot statistics give these.
	CPU        Number `json:"cpu"`
	Bandwidth  Number `json:"bytes_per_sec"`
	StoredKeys Number `json:"stored_keys"`

	raw string
	// largest is the rate of its busiest key.
	largest Number
}

// Margin is half the width of the rate's interval, as a fraction of the rate.
func (g *Group) Margin() Number { return (g.OpsHigh - g.OpsLow) / 2 / g.Ops }

// Title is its name and any hash tag, in about that many characters.
func (g *Group) Title(most int) string {
	if g.Tag != "" {
		return g.Name + " {" + Key{Text: string(g.Tag)}.Short(most) + "}"
	}
	return Key{Text: g.Name}.Short(most)
}

func newGroup(by grouping, raw, tag, addr string, source Source) Group {
	u, name := Unknown(), escape.Key(raw)
	if by == byCaller {
		name = escape.Text(raw)
	}
	return Group{
		Name: name, raw: raw, Tag: OptionalString(escape.Key(tag)), Node: addr, Source: source,
		Ops: u, OpsLow: u, OpsHigh: u, WriteFraction: u, DistinctKeys: u, Share: u, CPU: u, Bandwidth: u, StoredKeys: u, largest: u,
	}
}

// SlotLoad is a slot's rates, from its node's own counters.
type SlotLoad struct {
	Slot             int
	Time             time.Time
	Keys, CPU, Bytes float64
}

// SetSlotLoads replaces what is known of the node's busiest slots.
func (m *Model) SetSlotLoads(addr string, uses []SlotLoad) {
	m.update(addr, func(n *node) {
		n.slots = map[int]SlotLoad{}
		for _, use := range uses {
			n.slots[use.Slot] = use
		}
	})
}

// LeadingSlots returns up to limit of the node's busiest slots in its sample.
func (m *Model) LeadingSlots(addr string, limit int) (slots []int) {
	m.update(addr, func(n *node) {
		groups := n.history.last(3 * time.Second).groups(bySlot)
		for _, g := range groups[:min(len(groups), limit)] {
			number, _ := strconv.Atoi(g.name)
			slots = append(slots, number)
		}
	})
	return slots
}

// addGroups gives the view its groups, from the sample or failing that from the rows.
func (m *Model) addGroups(n *node, sample *sampled, rows []Row, view *Node, now time.Time, window Window) {
	sampling := sample != nil && sample.total.ops > 0 && sample.seen > 0 && (sample.sound || !view.Up)
	if heard := n.overheard.history.last(window.length()); heard.sample().ops > 0 && (!sampling || view.InputCoverage >= wholeCoverage) {
		u := heard.usage()
		all := &sampled{parts: heard, total: heard.sample(), nodeOps: u.Ops / u.Seconds, seen: 1}
		for by := range sampledGroupings {
			view.groups[by] = all.groups(by, n.addr, m.input.Source, m.groupsPerNode())
		}
	} else if sampling {
		for by := range sampledGroupings {
			view.groups[by] = sample.groups(by, n.addr, Sample, m.groupsPerNode())
		}
		if m.grouper.cluster && slices.ContainsFunc(rows, func(r Row) bool { return r.Hot }) || slices.ContainsFunc(view.groups[bySlot], m.config.Thresholds.crowded) {
			view.neighbours = n.steadySlots(view.groups[bySlot], now, window)
		}
	} else {
		view.groups = m.groupRows(rows, view)
	}
	view.groups[bySlot] = n.withSlotUses(view.groups[bySlot], now)
	for i := range view.groups[bySlot] {
		g, t := &view.groups[bySlot][i], m.config.Thresholds
		number, _ := strconv.Atoi(g.Name)
		g.Hot = n.latches.hold(latch{slotFlag, window, uint64(number)}, t.crowded(*g), t.slotIsHot(g, (g.Ops-g.largest)/flagSlack), now)
	}
}

// steadySlots ranks the slots over a longer span, leaving out any that has cooled since.
func (n *node) steadySlots(current []Group, now time.Time, window Window) []Group {
	longer := n.history.last(max(window.length(), 10*time.Second))
	return slices.DeleteFunc(newSampled(longer, longer.usage(), now).groups(bySlot, n.addr, Sample, maxGroups), func(g Group) bool {
		if at := slices.IndexFunc(current, func(c Group) bool { return c.Name == g.Name }); at >= 0 {
			return g.Ops > 2*current[at].OpsHigh
		}
		return g.Share > 0.1
	})
}

func (t Thresholds) slotIsHot(g *Group, ops Number) bool {
	return t.isHot(&Row{Ops: g.Ops, Share: g.Share, Bandwidth: Unknown()}, ops)
}

// crowded reports whether a slot is surely hot even without its busiest key.
func (t Thresholds) crowded(g Group) bool {
	return t.slotIsHot(&g, (g.Ops-g.largest)*g.OpsLow/g.Ops)
}

// groups takes its intervals from the variation between slices, since groups are not counted by burst.
func (s *sampled) groups(by grouping, addr string, source Source, most int) []Group {
	counts, bySlice := s.parts.groups(by), s.total
	bySlice.batchSquares = 0
	for _, p := range s.parts {
		bySlice.batchSquares += p.scale * p.sample.ops * p.scale * p.sample.ops
	}
	groups := make([]Group, min(len(counts), most))
	for i := range groups {
		c, g := &counts[i], newGroup(by, counts[i].name, counts[i].tag, addr, source)
		g.Share, g.WriteFraction = Number(s.share(c.ops)), min(ratio(c.writes, c.ops), 1)
		g.Ops, g.largest = g.Share*Number(s.nodeOps), Number(s.share(c.largest)*s.nodeOps)
		low, high := shareInterval(&keyCount{ops: c.ops, keyDetail: keyDetail{batches: 2, squares: c.squares, products: c.products}}, bySlice)
		// It is never worse than if each run of one client's commands were all alike.
		widestLow, widestHigh := wilson(min(c.ops/s.total.ops, 1), max(s.total.runs, 1))
		g.OpsLow, g.OpsHigh = s.rates(max(low, widestLow), min(high, widestHigh))
		groups[i] = g
	}
	return groups
}

func (m *Model) groupRows(rows []Row, view *Node) (groups [sampledGroupings][]Group) {
	add := func(by grouping, name, tag string, row *Row, part Number) {
		g := newGroup(by, name, tag, view.Addr, row.Source)
		g.Ops, g.OpsLow, g.OpsHigh, g.Share = part*row.Ops, part*row.OpsLow, part*row.OpsHigh, part*row.Share
		g.WriteFraction, g.largest = row.WriteFraction, g.Ops
		groups[by] = append(groups[by], g)
	}
	for i := range rows {
		row, name := &rows[i], string(rows[i].Raw)
		id, pattern := keyID(m.seed, []byte(name), row.DB), string(m.grouper.patterns.Learn(name))
		add(byPattern, pattern, "", row, 1)
		m.grouper.countKey(byPattern, pattern, id)
		if row.Slot != nil {
			add(bySlot, strconv.Itoa(*row.Slot), slot.Tag(name), row, 1)
			m.grouper.countKey(bySlot, strconv.Itoa(*row.Slot), id)
		}
		for _, sender := range row.Instances {
			add(byCaller, sender.Name, "", row, sender.Share)
		}
	}
	for by := range groups {
		groups[by] = sumGroups(groups[by], func(sum, g *Group) { sum.Share, sum.largest = sum.Share+g.Share, max(sum.largest, g.largest) })
	}
	return groups
}

// sumGroups adds up those of one name, and returns the busiest.
func sumGroups(groups []Group, also func(sum, g *Group)) []Group {
	sums, positions := make([]Group, 0, len(groups)), make(map[string]int, len(groups))
	for i := range groups {
		g := &groups[i]
		at, seen := positions[g.raw]
		if !seen {
			positions[g.raw], sums = len(sums), append(sums, *g)
			continue
		}
		sum := &sums[at]
		also(sum, g)
		sum.WriteFraction = (sum.WriteFraction*sum.Ops + g.WriteFraction*g.Ops) / (sum.Ops + g.Ops)
		// The errors are independent.
		under, over := math.Hypot(float64(sum.Ops-sum.OpsLow), float64(g.Ops-g.OpsLow)), math.Hypot(float64(sum.OpsHigh-sum.Ops), float64(g.OpsHigh-g.Ops))
		sum.Ops += g.Ops
		sum.OpsLow, sum.OpsHigh = sum.Ops-Number(under), sum.Ops+Number(over)
	}
	slices.SortFunc(sums, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Ops, a.Ops), cmp.Compare(b.Bandwidth, a.Bandwidth), cmp.Compare(a.Name, b.Name))
	})
	if len(sums) > maxGroups {
		return slices.Clone(sums[:maxGroups])
	}
	return sums
}

func (n *node) withSlotUses(groups []Group, now time.Time) []Group {
	const lapses = 20 * time.Second
	for number, use := range n.slots {
		if now.Sub(use.Time) > lapses {
			continue
		}
		name := strconv.Itoa(number)
		at := slices.IndexFunc(groups, func(g Group) bool { return g.Name == name })
		if at < 0 {
			at, groups = len(groups), append(groups, newGroup(bySlot, name, "", n.addr, SlotStats))
		}
		groups[at].CPU, groups[at].Bandwidth, groups[at].StoredKeys = Number(use.CPU), Number(use.Bytes), Number(use.Keys)
	}
	return groups
}

// gatherGroups adds the nodes' groups up.
func (s *Snapshot) gatherGroups(grouper *grouper, now time.Time) {
	for by, list := range []*[]Group{byPattern: &s.Patterns, bySlot: &s.Slots, byCaller: &s.Callers} {
		var all []Group
		for i := range s.Nodes {
			groups := s.Nodes[i].groups[by]
			if grouping(by) == byPattern {
				// More may have been learnt since the older counts were made.
				for at := range groups {
					groups[at].raw = grouper.patterns.Of(groups[at].raw)
					groups[at].Name = escape.Key(groups[at].raw)
				}
				groups = sumGroups(groups, func(sum, g *Group) { sum.Share += g.Share })
			}
			for at := range groups {
				if grouping(by) != byCaller {
					groups[at].DistinctKeys = grouper.distinct(grouping(by), groups[at].raw, now)
				}
			}
			s.Nodes[i].groups[by], all = groups, append(all, groups...)
		}
		// The first of each name is then the one from its busiest node.
		sortLarge(all, func(g *Group) Number { return g.Ops })
		*list = sumGroups(all, func(_, _ *Group) {})
	}
}
