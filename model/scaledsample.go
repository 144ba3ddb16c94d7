package model

import (
	"math"
	"time"

	"github.com/keyheat/keyheat/internal/base/stats"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	// maxStretch is how far a sample may be scaled up to meet the exact total. If
	// it falls shorter than that, it missed some of the traffic altogether, and
	// must not lend that traffic to the keys that it did see.
	maxStretch = 4
	// enoughBatches is how many bursts it takes to stand for a stretch of time.
	enoughBatches = 5
)

// scaledSample is a node's sample for one window, with what turns its shares into rates.
type scaledSample struct {
	window  windowBuckets
	total   sampleTotal
	nodeOps float64
	// represented is the share of nodeOps that the sample can speak for.
	represented float64
	ageMs       snapshot.Number
}

// newScaledSample calibrates the window, which may reach back past the time that current covers.
func newScaledSample(window windowBuckets, current Usage, now time.Time) *scaledSample {
	calibrate(window)
	usage := window.usage()
	s := &scaledSample{window: window, total: window.scaledSample(), ageMs: snapshot.Millis(now.Sub(newestSampleTime(window)))}
	// The node may have been busier in the earlier time.
	s.nodeOps = max(min(usage.Ops/usage.Seconds, current.Ops/current.Seconds), 0)
	if s.nodeOps > 0 {
		s.represented = float64(fraction(maxStretch*window.sample().ops, usage.Ops).Or(1))
	}
	return s
}

func newestSampleTime(window windowBuckets) time.Time {
	for _, b := range window {
		if b.sample.batches > 0 {
			return b.end
		}
	}
	return time.Time{}
}

// calibrate scales the buckets so that their samples add up to the exact totals.
//
// Mirroring slows a saturated server, so weights err by a factor that depends
// on the load. Buckets of similar load are therefore scaled together. They are not
// scaled one by one, as a single bucket's few bursts may all have missed a spike.
func calibrate(window windowBuckets) {
	// The rates within one class differ by at most this factor.
	const classRatio = 4
	type totals struct{ exact, sampled, batches float64 }
	var (
		all     totals
		classes [16]totals
	)
	classOf := func(b weightedBucket) *totals {
		class := math.Log(1+max(b.usage.Ops, 0)/b.usage.Seconds) / math.Log(classRatio)
		return &classes[min(int(class), len(classes)-1)]
	}
	for _, b := range window {
		for _, t := range []*totals{&all, classOf(b)} {
			t.exact += b.overlap * b.usage.Ops
			t.sampled += b.overlap * b.sample.ops
			t.batches += b.sample.batches
		}
	}
	for i, b := range window {
		t := classOf(b)
		if t.batches < enoughBatches || t.exact <= 0 {
			t = &all
		}
		if t.sampled > 0 && t.exact > 0 {
			window[i].scale = b.overlap * min(t.exact/t.sampled, maxStretch)
		}
	}
}

// share turns a weight in the sample into a share of the node's commands.
func (s *scaledSample) share(weight float64) float64 {
	return s.represented * min(weight/s.total.ops, 1)
}

// rates turns an interval of shares of the sample into one of rates. All that the sample does not represent may be the key's.
func (s *scaledSample) rates(lowShare, highShare float64) (low, high snapshot.Number) {
	return snapshot.Number(s.represented * lowShare * s.nodeOps), snapshot.Number((s.represented*highShare + 1 - s.represented) * s.nodeOps)
}

// unlistedOps is the highest rate that a key can have and yet not be in the sample.
func (s *scaledSample) unlistedOps() snapshot.Number {
	if s.total.ops == 0 {
		return snapshot.Number(s.nodeOps)
	}
	_, high := s.rates(stats.Wilson(s.total.floor/s.total.ops, max(s.total.runs, 1)))
	return high
}

func (s *scaledSample) estimateKey(count *keyCount, addr string) estimate {
	e := newEstimate(count, addr, snapshot.Sample, sampled)
	e.AgeMs = s.ageMs
	e.Sightings = snapshot.Number(count.batches)
	e.Share = snapshot.Number(s.share(count.ops))
	e.Ops = e.Share * snapshot.Number(s.nodeOps)
	e.OpsLow, e.OpsHigh = s.rates(shareInterval(count, &s.total))
	e.setCommands(count)
	return e
}
