package diagnosis

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// adviseMovingSlots advises taking a node's other busy slots away from the hot one. It returns one piece of advice, or none.
func adviseMovingSlots(s *snapshot.Snapshot, from *snapshot.Node, hotSlot int) []snapshot.Advice {
	const mostMoved = 3
	var (
		slots    []int
		movedOps snapshot.Number
	)
	for _, slot := range from.Signals.SteadySlots {
		if number := slotNumber(&slot); number != hotSlot && len(slots) < mostMoved && !hasHotKey(s, number) {
			slots = append(slots, number)
			movedOps += slot.Ops
		}
	}
	to := coolestPeer(s, from)
	if len(slots) == 0 || to == nil {
		return nil
	}
	slices.Sort(slots)
	var names []string
	for _, number := range slots {
		names = append(names, strconv.Itoa(number))
	}
	otherOps := from.Ops
	if i := slices.IndexFunc(from.Signals.Slots, func(slot snapshot.Group) bool { return slotNumber(&slot) == hotSlot }); i >= 0 {
		otherOps -= from.Signals.Slots[i].Ops
	}
	return []snapshot.Advice{{
		Text: fmt.Sprintf("Move its busiest neighbours off %s: slots %s to %s. They have about %s of its other slots' %s ops/s.",
			from.Label, strings.Join(names, ", "), to.Label, units.Count(movedOps), units.Count(max(otherOps, movedOps))),
		Cost:     "The move loads both nodes while it runs, and the hot slot stays as hot. It needs no deploy.",
		Commands: migrationCommands(slots, from, to),
	}}
}

func hasHotKey(s *snapshot.Snapshot, slot int) bool {
	for i := range s.Keys {
		if row := &s.Keys[i]; row.Hot && row.Slot != nil && *row.Slot == slot {
			return true
		}
	}
	return false
}

// coolestPeer returns the primary that can best take slots from this one, or nil.
func coolestPeer(s *snapshot.Snapshot, from *snapshot.Node) (coolest *snapshot.Node) {
	if from.Role != snapshot.Primary {
		return nil
	}
	// Heat is compared in steps, so that the advice holds still.
	heatStep := func(n *snapshot.Node) int { return int(8 * n.Heat.Or(1)) }
	for i := range s.Nodes {
		n := &s.Nodes[i]
		if n.Role != snapshot.Primary || n.Addr == from.Addr || n.Signals.ClusterID == "" || isStrained(n) {
			continue
		}
		if coolest == nil || heatStep(n) < heatStep(coolest) {
			coolest = n
		}
	}
	return coolest
}

func migrationCommands(slots []int, from, to *snapshot.Node) (commands []string) {
	fromID, toID := shellQuote(from.Signals.ClusterID), shellQuote(to.Signals.ClusterID)
	var ranges string
	for _, slot := range slots {
		ranges += fmt.Sprintf(" %d %d", slot, slot)
	}
	if from.Signals.SlotMigration == to.Signals.SlotMigration {
		switch from.Signals.SlotMigration {
		case snapshot.RedisImport:
			return []string{redisCLI(to, "CLUSTER MIGRATION IMPORT"+ranges)}
		case snapshot.ValkeyExport:
			return []string{redisCLI(from, "CLUSTER MIGRATESLOTS SLOTSRANGE"+ranges+" NODE "+toID)}
		}
	}
	for _, slot := range slots {
		commands = append(commands,
			redisCLI(to, fmt.Sprintf("CLUSTER SETSLOT %d IMPORTING %s", slot, fromID)),
			redisCLI(from, fmt.Sprintf("CLUSTER SETSLOT %d MIGRATING %s", slot, toID)))
	}
	// --cluster fix carries the keys over, and closes the open slots.
	return append(commands, "redis-cli --cluster fix "+shellQuote(from.Addr))
}
