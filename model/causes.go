package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keyheat/keyheat/internal/base/units"
)

// causes each look for one reason why a node with no hot key is loaded. The first found is told.
var causes = []func(*Snapshot, *Node) (string, []Advice){slowCommand, busySlot, manySlots, busyPattern, busyCaller}

func slowCommand(_ *Snapshot, n *Node) (string, []Advice) {
	const slowSeconds, largeShare = 100e-6, 0.3
	at := slices.IndexFunc(n.Commands, func(c Rate) bool { return c.CPU/c.PerSec >= slowSeconds && c.CPU >= largeShare*n.CPU })
	if at < 0 {
		return "", nil
	}
	c := n.Commands[at]
	cause := fmt.Sprintf("%s takes %s a call and %s of a core", c.Name, units.Millis(1000*c.CPU/c.PerSec), units.Percent(c.CPU))
	advice := []Advice{{Text: "Replace " + c.Name + " by a command that works in steps, or make its key smaller.", Cost: "A deploy."}}
	if at := slices.IndexFunc(n.Log, func(e LogSummary) bool { return e.Kind == SlowCommand && e.Command == c.Name }); at >= 0 {
		cause += n.Log[at].subject()
		advice = slices.Insert(advice, 0, Advice{Text: "Throttle or stop its caller, " + n.Log[at].Caller + ".", Cost: "That caller's work waits. It needs no deploy."})
	}
	return cause, advice
}

// busySlot is for a node whose keys cannot be seen, but whose slots' counters can.
func busySlot(_ *Snapshot, n *Node) (string, []Advice) {
	if len(n.groups[bySlot]) == 0 {
		return "", nil
	}
	g := slices.MaxFunc(n.groups[bySlot], func(a, b Group) int { return cmp.Compare(a.Bandwidth, b.Bandwidth) })
	share := min(g.Bandwidth/n.clientBytes(), 1)
	if !(share >= 0.3) {
		return "", nil
	}
	return fmt.Sprintf("%s moves %s of its bytes", g.slotText(), units.Percent(share)), []Advice{{
		Text:     fmt.Sprintf("List the slot's keys, of which there are %s.", units.Count(g.StoredKeys)),
		Cost:     "One quick command. A missing key is not among them.",
		Commands: []string{n.command("CLUSTER GETKEYSINSLOT " + g.Name + " 20")},
	}}
}

func manySlots(s *Snapshot, n *Node) (string, []Advice) {
	var counts []Number
	for i := range s.Nodes {
		if s.Nodes[i].Role == Primary {
			counts = append(counts, Number(s.Nodes[i].Slots))
		}
	}
	slices.Sort(counts)
	if n.Slots == 0 || n.Role != Primary || len(counts) < 2 {
		return "", nil
	}
	usual := medianOfOthers(counts, Number(n.Slots))
	if Number(n.Slots) < 1.5*usual {
		return "", nil
	}
	return fmt.Sprintf("it serves %d slots to their %.0f", n.Slots, usual), []Advice{{
		Text: "Even the slots out.", Cost: "The move loads the nodes while it runs. It needs no deploy.",
		Commands: []string{"redis-cli --cluster rebalance " + shellWord(n.Addr) + " --cluster-use-empty-masters"},
	}}
}

func busyPattern(s *Snapshot, n *Node) (string, []Advice) {
	g := s.standsOut(n, byPattern)
	if g == nil {
		return "", nil
	}
	return fmt.Sprintf("keys like %s are %s of it", Key{Text: g.Name}.Short(60), units.Percent(g.Share)), append(throttle(n.callers()),
		Advice{Text: "Cache or batch what uses these keys, or spread them over more slots.", Cost: "A deploy."})
}

func busyCaller(s *Snapshot, n *Node) (string, []Advice) {
	g := s.standsOut(n, byCaller)
	if g == nil {
		return "", nil
	}
	return fmt.Sprintf("%s sends %s of it", g.Name, units.Percent(g.Share)), throttle([]NamedShare{{g.Name, g.Share}})
}

// standsOut returns the group that explains half of what the node has over its
// peers, or on a lone node half of its load.
func (s *Snapshot) standsOut(n *Node, by grouping) *Group {
	for i := range n.groups[by] {
		g := &n.groups[by][i]
		var peers, peerOps, groupOps Number
		for j := range s.Nodes {
			if peer := &s.Nodes[j]; peer.Role == n.Role && peer.Addr != n.Addr && peer.Ops.Known() {
				peers, peerOps = peers+1, peerOps+peer.Ops
				if at := slices.IndexFunc(peer.groups[by], func(other Group) bool { return other.Name == g.Name }); at >= 0 {
					groupOps += peer.groups[by][at].Ops
				}
			}
		}
		peers = max(peers, 1)
		if excess := n.Ops - peerOps/peers; excess > n.Ops/4 && g.Ops-groupOps/peers >= excess/2 {
			return g
		}
	}
	return nil
}
