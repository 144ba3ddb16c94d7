package model

import (
	"slices"

	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
)

// surgeWindow returns the buckets since a key surged or the node's load multiplied, if that was within
// the live window, and otherwise nil. The rest of that window would only hide the news.
func surgeWindow(h history, thresholds diagnosis.Thresholds) windowBuckets {
	live := h.last(snapshot.Live.Length())
	newest := slices.IndexFunc(live, func(b weightedBucket) bool { return b.sample.ops > 0 })
	if newest < 0 {
		return nil
	}
	if since := sinceLoadRose(live[newest:]); since != nil {
		return since
	}
	return sinceKeySurged(live, newest, h.last(2*snapshot.Live.Length()), thresholds)
}

// loadFactor is how far two buckets' rates may differ for the node's load to be steady.
const loadFactor = 2

// sinceLoadRose is nil unless the older buckets all have far less load than the newest, which have enough bursts.
func sinceLoadRose(w windowBuckets) windowBuckets {
	isFarLower := func(b weightedBucket) bool {
		return b.usage.Ops/b.usage.Seconds < w[0].usage.Ops/w[0].usage.Seconds/loadFactor
	}
	end := slices.IndexFunc(w, isFarLower)
	// One bucket alone may be a flood, which must not set the rate of the keys beside it.
	if end < 2 || slices.ContainsFunc(w[end:], func(b weightedBucket) bool { return !isFarLower(b) }) {
		return nil
	}
	if since := evenlyWeighted(w[:end]); since.sample().batches >= batchesToProve {
		return since
	}
	return nil
}

// sinceKeySurged is nil unless one of the busiest keys of live[newest] has become hot by multiplying its share or its rate.
// longer is the same window, reaching further back.
func sinceKeySurged(live windowBuckets, newest int, longer windowBuckets, thresholds diagnosis.Thresholds) windowBuckets {
	const keysChecked, growth = 3, 2.5
	nodeOps := live[newest].usage.perSecond(live[newest].usage.Ops)
	keys := live[newest].keys
	for i := range keys[:min(len(keys), keysChecked)] {
		id := keys[i].id
		if !(shareIn(live[newest:newest+1], id)*nodeOps >= thresholds.HotOps(nodeOps)) {
			continue
		}
		end := newest + steadyBuckets(live[newest:], id)
		since := evenlyWeighted(live[:end])
		if count := since.count(id); end == len(live) || count.batches < batchesToProve && count.runs < manyRuns {
			continue
		}
		before := newScaledSample(longer[end:], longer[end:].usage(), live[0].end)
		share, shareBefore := shareIn(since, id), snapshot.Number(before.share(before.window.count(id).ops)).Or(0)
		if share > growth*shareBefore || share*nodeOps > growth*shareBefore*snapshot.Number(before.nodeOps) {
			return since
		}
	}
	return nil
}

func shareIn(w windowBuckets, id uint64) snapshot.Number {
	return snapshot.Ratio(w.count(id).ops, w.sample().ops)
}

// steadyBuckets counts the newest buckets in which the node has about its present load, and the key about its present share.
func steadyBuckets(w windowBuckets, id uint64) (count int) {
	const shareFactor = 0.6
	nodeOps := w[0].usage.perSecond(w[0].usage.Ops)
	count = 1
	for i := 1; i < len(w); i++ {
		ops := w[i].usage.perSecond(w[i].usage.Ops)
		if ops > loadFactor*nodeOps || ops < nodeOps/loadFactor || shareIn(w[i:i+1], id) < shareFactor*shareIn(evenlyWeighted(w[:i]), id) {
			break
		}
		if w[i].sample.ops > 0 {
			count = i + 1
		}
	}
	return count
}

// evenlyWeighted gives each sampled command about the same weight, and drops the buckets that have none. Over a time
// in which the traffic is steady, that makes the most of quick bursts, which otherwise stand for very little time.
func evenlyWeighted(w windowBuckets) (even windowBuckets) {
	for _, b := range w {
		if b.sample.ops > 0 {
			even = append(even, weightedBucket{b.bucket, b.sample.commands / b.sample.ops})
		}
	}
	return even
}
