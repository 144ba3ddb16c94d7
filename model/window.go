package model

import (
	"math"
	"slices"
	"time"

	"github.com/axiomhq/hyperloglog"
)

// Window is the span of time that a snapshot covers.
type Window string

const (
	Live       Window = "live"
	TenSeconds Window = "10s"
	Minute     Window = "60s"
	// Whole is everything since the model began.
	Whole Window = "whole"
)

func (w Window) length() time.Duration {
	switch w {
	case Live:
		return time.Second
	case TenSeconds:
		return 10 * time.Second
	case Minute:
		return time.Minute
	}
	return math.MaxInt64
}

// part is a slice as a window sees it.
type part struct {
	*slice
	// overlap is how much of the slice is in the window, from 0 to 1.
	overlap float64
	// scale multiplies its key counts.
	scale float64
}

// span is the parts of a window, newest first.
type span []part

// last returns the given length of time that ends with the newest slice.
func (h history) last(length time.Duration) span {
	parts := make(span, 0, min(int64(len(h)), int64(length/Tick)+1))
	for i := len(h) - 1; i >= 0; i-- {
		left := length - h[len(h)-1].end.Sub(h[i].end)
		// Polls are a little off their ticks. A sliver of a slice is just that.
		if left < Tick/10 {
			break
		}
		overlap := min(float64(left)/float64(h[i].end.Sub(h[i].start)), 1)
		parts = append(parts, part{h[i], overlap, overlap})
	}
	return parts
}

func (s span) usage() (total Usage) {
	for _, p := range s {
		total.add(p.usage, p.overlap)
	}
	return total
}

func (s span) sample() (total sampleTotal) {
	for _, p := range s {
		total.add(p.sample, p.overlap)
	}
	return total
}

func (s span) distinct() (union *hyperloglog.Sketch) {
	for _, p := range s {
		if p.distinct == nil {
			continue
		}
		if union == nil {
			union = newSketch()
		}
		mergeSketch(union, p.distinct)
	}
	return union
}

// surging reports whether a key with a large share has just multiplied
// it. The older half of the live window would then only hide the news.
func (h history) surging(largeShare float64) bool {
	const leaders, leastRuns = 3, 6
	newer, whole := h.last(Live.length()/2), h.last(Live.length())
	newest := h[len(h)-1].keys
	return slices.ContainsFunc(newest[:min(len(newest), leaders)], func(key keyCount) bool {
		now, all := newer.count(key.id), whole.count(key.id)
		share := ratio(now.ops, newer.sample().ops)
		before := ratio(all.ops-now.ops, whole.sample().ops-newer.sample().ops)
		return now.runs >= leastRuns && share >= Number(largeShare) && share > 2.5*before
	})
}

func (s span) count(id uint64) (total keyCount) {
	for _, p := range s {
		if at := slices.IndexFunc(p.keys, func(key keyCount) bool { return key.id == id }); at >= 0 {
			key := &p.keys[at]
			total.id, total.name, total.db = id, key.name, key.db
			total.add(key, p.scale)
		}
	}
	return total
}

// sampled returns the span of the given length. If that holds too thin a sample
// to rank keys by, it reaches further back.
func (h history) sampled(length time.Duration) span {
	const (
		enoughBatches = 5
		enoughLines   = 50
		longestReach  = 20 * time.Second
	)
	for ; ; length += length / 2 {
		parts := h.last(length)
		sample := parts.sample()
		enough := sample.batches >= enoughBatches && sample.lines >= enoughLines && sample.ops >= parts.usage().Ops/2
		if enough || length >= longestReach || len(parts) == len(h) {
			return parts
		}
	}
}

// calibrate scales the parts so that their samples add up to the exact totals.
//
// Mirroring slows a saturated server, so weights err by a factor that depends
// on the load. Parts of like load are therefore scaled together. They are not
// scaled one by one, as a single part's few bursts may all have missed a spike.
func (s span) calibrate() {
	const (
		enoughBatches = 5
		classRatio    = 4
	)
	type totals struct{ exact, sampled, batches float64 }
	var (
		all     totals
		classes [16]totals
	)
	classOf := func(p part) *totals {
		class := math.Log(1+max(p.usage.Ops, 0)/p.usage.Seconds) / math.Log(classRatio)
		return &classes[min(int(class), len(classes)-1)]
	}
	for _, p := range s {
		for _, t := range []*totals{&all, classOf(p)} {
			t.exact += p.overlap * p.usage.Ops
			t.sampled += p.overlap * p.sample.ops
			t.batches += p.sample.batches
		}
	}
	for i, p := range s {
		t := classOf(p)
		if t.batches < enoughBatches || t.exact <= 0 {
			t = &all
		}
		if t.sampled > 0 && t.exact > 0 {
			s[i].scale = p.overlap * min(t.exact/t.sampled, maxStretch)
		}
	}
}

// maxStretch is how far a sample may be scaled up to meet the exact total. If
// it falls shorter than that, it missed some of the traffic altogether, and
// must not lend that traffic to the keys that it did see.
const maxStretch = 4
