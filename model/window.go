package model

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/axiomhq/hyperloglog"

	"github.com/keyheat/keyheat/internal/base/clock"
)

// weightedBucket is a bucket as a window sees it.
type weightedBucket struct {
	*bucket
	// overlap is how much of the bucket is in the window, from 0 to 1. It multiplies all its counts.
	overlap float64
}

// windowBuckets is the buckets of one window, newest first.
type windowBuckets []weightedBucket

// last returns the window of the given length that ends with the newest bucket.
func (h history) last(length time.Duration) windowBuckets {
	window := make(windowBuckets, 0, min(int64(len(h)), int64(length/clock.Tick)+1))
	for _, b := range slices.Backward(h) {
		left := length - h[len(h)-1].end.Sub(b.end)
		// Polls are a little off their ticks, which must not bring in a sliver of one more bucket.
		if left < clock.Tick/10 {
			break
		}
		overlap := min(float64(left)/float64(b.end.Sub(b.start)), 1)
		window = append(window, weightedBucket{b, overlap})
	}
	return window
}

func (w windowBuckets) usage() (total Usage) {
	for _, b := range w {
		total.add(&b.usage, b.overlap)
	}
	return total
}

func (w windowBuckets) sample() (total sampleTotal) {
	for _, b := range w {
		total.add(&b.sample, b.overlap)
	}
	return total
}

func (w windowBuckets) inspectedBytes() (total float64) {
	for _, b := range w {
		total += b.inspectedBytes
	}
	return total
}

func (w windowBuckets) slowest() (longest time.Duration) {
	for _, b := range w {
		longest = max(longest, b.slowest)
	}
	return longest
}

// distinct returns a sketch of the window's keys, or nil if none was seen.
func (w windowBuckets) distinct() *hyperloglog.Sketch {
	sketches := make([]*hyperloglog.Sketch, len(w))
	for i, b := range w {
		sketches[i] = b.distinct
	}
	return union(sketches...)
}

// count adds up one key.
func (w windowBuckets) count(id uint64) (total keyCount) {
	for _, b := range w {
		for i := range b.keys {
			if key := &b.keys[i]; key.id == id {
				total.id, total.name, total.db = id, key.name, key.db
				total.add(key, b.overlap)
				break
			}
		}
	}
	return total
}

// merger adds up all the keys of a window, in memory that it reuses.
type merger struct {
	positions map[uint64]int
	counts    []keyCount
	ranked    []*keyCount
}

// merge returns the window's keys, busiest first. They are valid until the next merge.
func (m *merger) merge(window windowBuckets) []*keyCount {
	if m.positions == nil {
		m.positions = map[uint64]int{}
	}
	clear(m.positions)
	m.counts = m.counts[:0]
	m.ranked = m.ranked[:0]

	var floors float64
	for _, b := range window {
		floors += b.overlap * b.sample.floor
		for i := range b.keys {
			key := &b.keys[i]
			position, seen := m.positions[key.id]
			if !seen {
				position = len(m.counts)
				m.positions[key.id] = position
				m.counts = append(m.counts, keyCount{id: key.id, name: key.name, keyDetail: keyDetail{db: key.db, truncated: key.truncated}})
			}
			m.counts[position].add(key, b.overlap)
			// Every bucket's floor is added below, but applies only where the key is absent.
			m.counts[position].missed += b.overlap * (key.missed - b.sample.floor)
		}
	}
	for i := range m.counts {
		m.counts[i].missed = max(m.counts[i].missed+floors, 0)
		m.ranked = append(m.ranked, &m.counts[i])
	}
	// Ties go by name, so that equal keys keep their places from frame to frame, and from run to run.
	slices.SortFunc(m.ranked, func(a, b *keyCount) int {
		if first, second := a.ops+a.sizeBonus, b.ops+b.sizeBonus; first != second {
			return cmp.Compare(second, first)
		}
		return cmp.Or(strings.Compare(a.name, b.name), a.db-b.db)
	})
	return m.ranked
}

// top returns the window's busiest keys, which are valid until the next merge.
func (m *merger) top(window windowBuckets, limit int) []*keyCount {
	keys := m.merge(window)
	return keys[:min(len(keys), limit)]
}
