package model

import (
	"slices"
	"time"

	"github.com/axiomhq/hyperloglog"
)

// slice is a node's exact totals, and a sample of its keys, for a span of time.
type slice struct {
	start, end time.Time
	usage      Usage
	slowest    time.Duration

	sample   sampleTotal
	keys     []keyCount
	distinct *hyperloglog.Sketch // nil if nothing was sampled
	groups   [groupings][]groupCount
}

// allowance is how many keys a slice keeps. Heavy ones stay however rare they are.
type allowance struct {
	keys  int
	heavy map[uint64]*heavyKey
}

// room admits keys to a slice, heaviest first, while their number and the
// bytes of their names allow. A key left out raises the slice's floor.
type room struct {
	keys, nameBytes int
	floor           *float64
	heavy           map[uint64]*heavyKey
}

func (s *slice) makeRoom(keep allowance, offered int) room {
	s.keys = make([]keyCount, 0, min(keep.keys, offered))
	return room{keys: keep.keys, nameBytes: 4 * MaxKeyBytes, floor: &s.sample.floor, heavy: keep.heavy}
}

func (r *room) take(id uint64, nameBytes int, mostWeight float64) bool {
	if r.heavy[id] != nil {
		return true
	}
	if r.keys == 0 || nameBytes > r.nameBytes {
		*r.floor = max(*r.floor, mostWeight)
		return false
	}
	r.keys--
	r.nameBytes -= nameBytes
	return true
}

// cell numbers the span of the given length, counted from start, that the slice is in.
func (s *slice) cell(start time.Time, length time.Duration) int {
	return int((s.end.Sub(start) - s.end.Sub(s.start)/2) / length)
}

// history is a node's slices, oldest first. They grow coarser with age, so
// there are never more than about 35.
type history []*slice

const (
	fineCell   = time.Second
	coarseCell = 5 * time.Second
)

func (h history) compact(start time.Time, m *merger, keep allowance) history {
	now := h[len(h)-1].end
	h = h.mergeCells(start, fineCell, now.Add(-fineCell), m, keep)
	h = h.mergeCells(start, coarseCell, now.Add(-TrendLength*fineCell), m, keep)
	// What is older than every rolling window is kept as one, for Whole.
	for len(h) > 2 && now.Sub(h[1].end) > time.Minute {
		h = slices.Replace(h, 0, 2, m.join(h[:2], keep))
	}
	return h
}

// mergeCells joins the slices of each cell that ended before the given time.
func (h history) mergeCells(start time.Time, length time.Duration, before time.Time, m *merger, keep allowance) history {
	for first := 0; first < len(h); first++ {
		cell := h[first].cell(start, length)
		if start.Add(time.Duration(cell+1) * length).After(before) {
			break
		}
		end := first + 1
		for end < len(h) && h[end].cell(start, length) == cell {
			end++
		}
		if end-first > 1 {
			h = slices.Replace(h, first, end, m.join(h[first:end], keep))
		}
	}
	return h
}

// slowest returns the longest round trip of the last few seconds.
func (h history) slowest(latest time.Duration) time.Duration {
	for _, p := range h.last(flagHold + Tick) {
		latest = max(latest, p.slowest)
	}
	return latest
}
