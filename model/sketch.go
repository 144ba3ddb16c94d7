package model

import (
	"cmp"

	"github.com/axiomhq/hyperloglog"

	"github.com/keyheat/keyheat/model/snapshot"
)

// newSketch returns a counter of distinct items that takes 1 KiB and errs by about 3%.
func newSketch() *hyperloglog.Sketch {
	sketch, _ := hyperloglog.NewSketch(10, false) // fails only for a precision out of range
	return sketch
}

// union returns a new sketch of all their items, or nil if each of them is nil.
func union(sketches ...*hyperloglog.Sketch) (all *hyperloglog.Sketch) {
	for _, sketch := range sketches {
		if sketch == nil {
			continue
		}
		if all == nil {
			all = newSketch()
		}
		_ = all.Merge(sketch) // fails only for unequal precisions
	}
	return all
}

// distinctCounter counts distinct items. A sketch cannot forget, so it keeps two generations, and drops the older.
type distinctCounter struct {
	current, previous *hyperloglog.Sketch
	// latest is in current already. Items often repeat, and the sketch is seldom in the CPU's cache.
	latest uint64
}

func (d *distinctCounter) add(hash uint64) {
	switch {
	case d.current == nil:
		d.current = newSketch()
	case hash == d.latest:
		return
	}
	d.current.InsertHash(hash)
	d.latest = hash
}

func (d *distinctCounter) startGeneration() { *d = distinctCounter{previous: d.current} }

// estimate is slow, so its callers keep the result for a while.
func (d *distinctCounter) estimate() snapshot.Number {
	if d.current == nil || d.previous == nil {
		return estimateOf(cmp.Or(d.current, d.previous))
	}
	return estimateOf(union(d.current, d.previous))
}

func estimateOf(sketch *hyperloglog.Sketch) snapshot.Number {
	if sketch == nil {
		return snapshot.Unknown()
	}
	return snapshot.Number(sketch.Estimate())
}
