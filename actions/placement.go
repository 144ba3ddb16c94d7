package actions

import (
	"cmp"
	"slices"

	"github.com/keyheat/keyheat/model/snapshot"
)

// otherPrimaries lists the primaries besides the key's own, coolest first. It leaves out those without slots, which can hold no key.
func otherPrimaries(conn *clusterConn, traffic trafficView, own *node) []string {
	// unknownHeat sorts after any node whose heat is known.
	const unknownHeat = 2
	others := slices.DeleteFunc(conn.topology.SlotOwners(), func(addr string) bool { return addr == own.addr })
	heat := func(addr string) snapshot.Number {
		if seen := traffic.liveNode(addr); seen != nil {
			return seen.Heat.Or(unknownHeat)
		}
		return unknownHeat
	}
	slices.SortStableFunc(others, func(a, b string) int { return cmp.Compare(heat(a), heat(b)) })
	return others
}

// placeNames returns count names that hash to each of the nodes in turn. It tries one salt after another.
func placeNames(conn *clusterConn, nodes []*node, count int, salted func(salt int) string) (names []string) {
	// A node with a single slot is found in about 16,384 tries.
	const maxTries = 1 << 20
	for salt := 0; len(names) < count && salt < maxTries; salt++ {
		n := nodes[len(names)%len(nodes)]
		name := salted(salt)
		if conn.topology.PrimaryOf(name) == n.addr && !n.isMigrating(name) {
			names = append(names, name)
		}
	}
	return names
}
