package model

import (
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model/snapshot"
)

// sampleSource is a node's MONITOR bursts. They go into the buckets that the node's polls close.
type sampleSource struct {
	counter *counter
	bigKeys bigKeySearch
}

// AddBatch counts the commands of one burst.
func (m *Model) AddBatch(addr string, batch *Batch) {
	m.withNode(addr, func(n *node) { n.sample.counter.addBatch(batch, m.seed, n.tracker.profiles) })
}

func (s *sampleSource) estimate(q *nodeQuery) *sourceEstimate {
	polled, view := q.node.polled, q.view
	if len(polled) == 0 || q.now.Sub(polled[len(polled)-1].end) > sampleLifetime(view.State, q.window) {
		return nil
	}
	length := q.window.Length()
	if q.window == snapshot.Live && hasSurgingKey(polled, q.thresholds.Share) {
		length /= 2
	}
	sample := newScaledSample(windowWithEnoughSample(polled, length), polled.last(length).usage(), q.now)
	r := &sourceEstimate{
		source:      snapshot.Sample,
		method:      sampled,
		running:     slices.Contains(view.Sources, snapshot.Sample),
		unlistedOps: sample.unlistedOps(),
	}
	if r.running {
		r.reliable = showsTraffic(sample, q)
		view.Signals.SampleSeesTraffic = r.reliable
		view.Signals.SampleMissesTraffic = !r.reliable
		view.SampledPerSec = snapshot.Ratio(sample.total.commands, sample.window.usage().Seconds)
		view.DistinctKeys = estimateOf(polled.last(q.window.Length()).distinct())
	}
	if sample.total.ops > 0 && sample.represented > 0 && (r.reliable || !view.Up) {
		r.everyKey = sample
	}

	counts := q.merger.top(sample.window, q.estimatedKeys())
	r.keys = make([]estimate, len(counts))
	for i, count := range counts {
		r.keys[i] = sample.estimateKey(count, q.node.addr)
	}
	if r.reliable {
		r.keys = s.bigKeys.refine(r.keys, q)
	}
	for i := range r.keys {
		r.keys[i].Signals.ProvenOps = provenBySample(&r.keys[i], q.window)
	}
	polled.trendCells(q.query).setKeyTrends(r.keys)
	return r
}

// sampleLifetime is how long a node's last sample stays in view once the node stops answering.
func sampleLifetime(state snapshot.State, window snapshot.Window) time.Duration {
	if state == snapshot.Down || state == snapshot.Unreachable {
		return max(window.Length(), 2*time.Second)
	}
	// A stuck node's last keys are likely to be why it is stuck.
	return max(window.Length(), 30*time.Second)
}

// showsTraffic reports whether the sample can speak for the node.
func showsTraffic(sample *scaledSample, q *nodeQuery) bool {
	// Load that has only just begun may fall between two bursts, and a low-priority node gets few.
	grace := 3 * clock.Tick
	switch {
	case q.node.poll.LowPriority && sample.total.commands > 0:
		grace = 10 * time.Second
	case q.window == snapshot.Whole:
		grace = 0
	}
	var busy time.Duration
	for _, b := range sample.window {
		if b.usage.Ops >= snapshot.NoticeableOps*b.usage.Seconds {
			busy += b.end.Sub(b.start)
		}
	}
	return sample.nodeOps < snapshot.NoticeableOps || sample.represented >= 0.25 || busy < grace
}

// hasSurgingKey reports whether a key with a large share has just multiplied
// it. The older half of the live window would then only hide the news.
func hasSurgingKey(h history, largeShare float64) bool {
	const keysChecked, leastRuns, growth = 3, 6, 2.5
	newer, whole := h.last(snapshot.Live.Length()/2), h.last(snapshot.Live.Length())
	newerOps, wholeOps := newer.sample().ops, whole.sample().ops
	newest := h[len(h)-1].keys
	for i := range newest[:min(len(newest), keysChecked)] {
		recent, all := newer.count(newest[i].id), whole.count(newest[i].id)
		share, shareBefore := snapshot.Ratio(recent.ops, newerOps), snapshot.Ratio(all.ops-recent.ops, wholeOps-newerOps)
		if recent.runs >= leastRuns && float64(share) >= largeShare && share > growth*shareBefore {
			return true
		}
	}
	return false
}

// windowWithEnoughSample returns the window of the given length, or a longer
// one if that holds too small a sample to rank keys by.
func windowWithEnoughSample(h history, length time.Duration) windowBuckets {
	const (
		enoughCommands = 50
		longest        = 20 * time.Second
	)
	for ; ; length += length / 2 {
		window := h.last(length)
		sample := window.sample()
		enough := sample.batches >= enoughBatches && sample.commands >= enoughCommands && sample.ops >= window.usage().Ops/2
		if enough || length >= longest || len(window) == len(h) {
			return window
		}
	}
}

// batchesToProve is how many bursts must show a key. A single pipelined run can fill a burst, so fewer prove nothing.
const batchesToProve = 3

// provenBySample returns the highest rate at which the sample is evidence enough to flag the key.
func provenBySample(e *estimate, window snapshot.Window) snapshot.Number {
	proven := e.OpsLow
	if e.batches >= batchesToProve {
		likely := min(e.Ops, 2*e.OpsLow)
		// A rolling window is judged again and again, so sooner or later noise would
		// lift a warm key over the threshold. It must clear that by half its margin.
		if window != snapshot.Whole {
			likely = min(likely, (e.Ops+e.OpsLow)/2)
		}
		proven = max(proven, likely)
	}
	// Where bursts are rare, one will do if it shows the key in several runs, and several times over the threshold.
	const enoughRuns, excess = 4, 4
	if e.runs >= enoughRuns {
		proven = max(proven, e.Ops/excess)
	}
	return proven
}
