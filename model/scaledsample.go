package model

import (
	"time"

	"github.com/keyheat/keyheat/internal/base/stats"
	"github.com/keyheat/keyheat/model/snapshot"
)

// scaledSample is a node's sample for one window, with what turns its shares into rates.
type scaledSample struct {
	window windowBuckets
	total  sampleTotal
	// usage is the exact totals of the same time.
	usage   Usage
	nodeOps float64
	// represented is the share of nodeOps that the sample can speak for, and representedLow the least that it could be.
	represented, representedLow float64
	ageMs                       snapshot.Number
}

// newScaledSample takes a window that may reach back past the time that current covers.
func newScaledSample(window windowBuckets, current Usage, now time.Time) *scaledSample {
	usage := window.usage()
	s := &scaledSample{window: window, total: window.sample(), usage: usage, ageMs: snapshot.Millis(now.Sub(newestSampleTime(window)))}
	// The node may have been busier in the earlier time.
	s.nodeOps = max(min(usage.Ops/usage.Seconds, current.Ops/current.Seconds), 0)
	if s.nodeOps > 0 {
		met, low := metOps(&s.total, &usage)
		s.represented = met / usage.Ops
		s.representedLow = low / usage.Ops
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

// share turns a weight in the sample into a share of the node's commands.
func (s *scaledSample) share(weight float64) float64 {
	return s.represented * min(weight/s.total.ops, 1)
}

// rates turns an interval of shares of the sample into one of rates. All that the sample does not represent may be the key's.
func (s *scaledSample) rates(lowShare, highShare float64) (low, high snapshot.Number) {
	return snapshot.Number(s.representedLow * lowShare * s.nodeOps), snapshot.Number((s.represented*highShare + 1 - s.represented) * s.nodeOps)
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
	if rate, ok := s.steadyRate(count); ok {
		e.Ops = rate.ops
		e.OpsLow = rate.low
		e.OpsHigh = rate.high
		e.Share = e.Ops / snapshot.Number(s.nodeOps)
	}
	e.setCommands(count)
	return e
}
