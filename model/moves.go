package model

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
)

// SlotMigration is how a server moves a slot.
type SlotMigration int

const (
	// KeyByKey works on every version.
	KeyByKey SlotMigration = iota
	// RedisImport and ValkeyExport move a slot atomically.
	RedisImport
	ValkeyExport
)

// moveNeighbours advises taking the node's other busy slots away from a hot one.
func (s *Snapshot) moveNeighbours(from *Node, hot int) []Advice {
	const most = 3
	var (
		slots []int
		ops   Number
	)
	for _, g := range from.neighbours {
		if number, _ := strconv.Atoi(g.Name); number != hot && len(slots) < most && !s.hasHotKeyIn(number) {
			slots, ops = append(slots, number), ops+g.Ops
		}
	}
	to := s.coolestPeer(from)
	if len(slots) == 0 || to == nil {
		return nil
	}
	slices.Sort(slots)
	names := strings.ReplaceAll(strings.Trim(fmt.Sprint(slots), "[]"), " ", ", ")
	others := from.Ops
	if at := slices.IndexFunc(from.groups[bySlot], func(g Group) bool { return g.Name == strconv.Itoa(hot) }); at >= 0 {
		others -= from.groups[bySlot][at].Ops
	}
	return []Advice{{
		Text: fmt.Sprintf("Move its busiest neighbours off %s: slots %s to %s. They have about %s of its other slots' %s ops/s.",
			from.Label, names, to.Label, units.Count(ops), units.Count(max(others, ops))),
		Cost:     "The move loads both nodes while it runs, and the hot slot stays as hot. It needs no deploy.",
		Commands: moveCommands(slots, from, to),
	}}
}

func (s *Snapshot) hasHotKeyIn(slot int) bool {
	for i := range s.Keys {
		if r := &s.Keys[i]; r.Hot && r.Slot != nil && *r.Slot == slot {
			return true
		}
	}
	return false
}

func (s *Snapshot) coolestPeer(of *Node) (coolest *Node) {
	// In steps, so that the advice holds still.
	step := func(n *Node) int { return int(8 * n.Heat.Or(1)) }
	for i := range s.Nodes {
		n := &s.Nodes[i]
		if n.Role == Primary && of.Role == Primary && n.Addr != of.Addr && n.id != "" && !n.strained() && (coolest == nil || step(n) < step(coolest)) {
			coolest = n
		}
	}
	return coolest
}

func moveCommands(slots []int, from, to *Node) (commands []string) {
	var ranges string
	for _, slot := range slots {
		ranges += fmt.Sprintf(" %d %d", slot, slot)
	}
	switch {
	case from.mover == RedisImport && to.mover == RedisImport:
		return []string{to.command("CLUSTER MIGRATION IMPORT" + ranges)}
	case from.mover == ValkeyExport && to.mover == ValkeyExport:
		return []string{from.command("CLUSTER MIGRATESLOTS SLOTSRANGE" + ranges + " NODE " + shellWord(to.id))}
	}
	for _, slot := range slots {
		commands = append(commands,
			to.command(fmt.Sprintf("CLUSTER SETSLOT %d IMPORTING %s", slot, shellWord(from.id))),
			from.command(fmt.Sprintf("CLUSTER SETSLOT %d MIGRATING %s", slot, shellWord(to.id))))
	}
	// It carries the keys over, and closes the slots.
	return append(commands, "redis-cli --cluster fix "+shellWord(from.Addr))
}

// command is a line for a shell that sends the words to the node.
func (n *Node) command(words string) string {
	host, port, err := net.SplitHostPort(n.Addr)
	if err != nil {
		return "redis-cli -s " + shellWord(n.Addr) + " " + words
	}
	return "redis-cli -h " + shellWord(host) + " -p " + shellWord(port) + " " + words
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

// shellWord keeps what a server announces from meaning anything to a shell.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
