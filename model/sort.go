package model

import (
	"cmp"
	"slices"

	"github.com/keyheat/keyheat/model/snapshot"
)

// sortDescending puts the highest first, and keeps the order of equals. The
// items are large, so it sorts their positions, and then moves each item once.
func sortDescending[Item any](items []Item, by func(*Item) snapshot.Number) {
	from := make([]int, len(items))
	for i := range from {
		from[i] = i
	}
	slices.SortFunc(from, func(a, b int) int { return cmp.Or(cmp.Compare(by(&items[b]), by(&items[a])), a-b) })
	// Each turn of the outer loop rotates one cycle of the permutation.
	for first := range from {
		if from[first] == first {
			continue
		}
		held, position := items[first], first
		for from[position] != first {
			next := from[position]
			items[position] = items[next]
			from[position] = position
			position = next
		}
		items[position] = held
		from[position] = position
	}
}
