package engine

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// refillInterval is the least time between two invalidations of a key by other writers. If each process of a fleet
	// fetched a busy key again after every write, that would take all of the server's CPU.
	refillInterval = 100 * time.Millisecond
	// A refill costs the server about as much as this many reads, so a busy key's replies are kept until they have saved that many.
	hitsPerRefill = 4
	// A key is busy after this many generations in a row were written within refillInterval. A SET and its EXPIRE make only one.
	quickWritesWhenBusy = 2
	// busyLasts is how long after its last known write a key still counts as busy.
	busyLasts = time.Second
)

// trackingState goes round: a fill requests tracking, the server confirms it, and the key's next write ends it.
type trackingState int

const (
	untracked trackingState = iota
	trackingRequested
	trackingConfirmed
)

// invalidationState is what the invalidator knows of one key.
type invalidationState struct {
	mu       sync.Mutex
	tracking trackingState
	// filled is set if the key's present generation may have a reply in the cache.
	filled bool
	// waiting is set while the generation's end is planned, but not due yet.
	waiting bool

	quickWrites int
	// generationBegan leaves out this process's own writes.
	lastWrite, generationBegan Instant
	// The next invalidation is due by the time, and the key's hits, since these were recorded.
	countedFrom Instant
	hitsBefore  int64
}

func (s *invalidationState) isBusy() bool { return s.quickWrites >= quickWritesWhenBusy }

// invalidator ends a key's generation when somebody else writes it. It hears of writes from the tracker, and from
// other processes' announcements. Both can fail silently, so the staleness bound remains the promise.
type invalidator struct {
	*shared
	tracker *tracker
}

func newInvalidator(s *shared, t *tracker) *invalidator {
	v := &invalidator{shared: s, tracker: t}
	t.onTracked = v.noteTracked
	t.onUntracked = v.noteUntracked
	return v
}

// noteFill has the key tracked, now that it is going to be in the cache. A key that this process never reads costs nothing.
func (v *invalidator) noteFill(key *Key) {
	state := &key.invalidation
	state.mu.Lock()
	defer state.mu.Unlock()
	state.filled = true
	if state.tracking != untracked || state.waiting {
		return
	}
	if Now()-state.lastWrite > busyLasts {
		state.quickWrites = 0
	}
	if !state.isBusy() {
		v.requestTracking(key)
		return
	}
	// Tracking it now would only throw this reply away at once.
	state.waiting = true
	restartCount(key)
	v.invalidateWhenDue(key)
}

// trackAhead has the keys tracked before their first fills, which the server's confirmation would otherwise throw away.
func (v *invalidator) trackAhead(ctx context.Context, keys []*Key) {
	isPending := func(key *Key) bool {
		key.invalidation.mu.Lock()
		defer key.invalidation.mu.Unlock()
		return key.invalidation.tracking == trackingRequested
	}
	for _, key := range keys {
		key.invalidation.mu.Lock()
		v.requestTracking(key)
		key.invalidation.mu.Unlock()
	}
	ctx, cancel := context.WithTimeout(ctx, BackgroundTimeout)
	defer cancel()
	for slices.ContainsFunc(keys, isPending) && v.tracker.works() {
		if !Sleep(ctx, time.Millisecond) {
			return
		}
	}
}

// noteTracked says that the server will report the key's next write. A reply from before now may have missed one.
func (v *invalidator) noteTracked(key *Key) {
	key.invalidation.mu.Lock()
	defer key.invalidation.mu.Unlock()
	key.invalidation.tracking = trackingConfirmed
	beginGeneration(key)
}

// noteUntracked says that the server has reported a write, or can no longer be relied on to.
func (v *invalidator) noteUntracked(key *Key) {
	key.invalidation.mu.Lock()
	defer key.invalidation.mu.Unlock()
	key.invalidation.tracking = untracked
	countWrite(key)
	v.planInvalidation(key)
}

// noteAnnouncement says that a write has been announced.
func (v *invalidator) noteAnnouncement(key *Key) {
	key.invalidation.mu.Lock()
	defer key.invalidation.mu.Unlock()
	// While tracking works, the server reports the same write.
	if !v.tracker.works() {
		countWrite(key)
	}
	v.planInvalidation(key)
}

// invalidateAll is for when announcements may have been missed.
func (v *invalidator) invalidateAll() {
	for _, key := range v.keys.Table() {
		key.generation.Add(1)
	}
}

// The caller of each function below holds the lock of the key's state.

func (v *invalidator) requestTracking(key *Key) {
	if key.invalidation.tracking == untracked {
		key.invalidation.tracking = trackingRequested
		v.tracker.track(key)
	}
}

func countWrite(key *Key) {
	state := &key.invalidation
	state.lastWrite = Now()
	switch {
	case state.waiting:
	case Now()-state.generationBegan < refillInterval:
		state.quickWrites++
	default:
		state.quickWrites = 0
	}
}

func (v *invalidator) planInvalidation(key *Key) {
	if !key.invalidation.waiting {
		key.invalidation.waiting = true
		v.invalidateWhenDue(key)
	}
}

func (v *invalidator) invalidateWhenDue(key *Key) {
	state, cacheRule := &key.invalidation, key.rules.Load().cache
	age := Now() - state.countedFrom
	wait := refillInterval - age
	hasPaidOff := key.local.Load()-state.hitsBefore >= hitsPerRefill
	if wait <= 0 && state.isBusy() && state.filled && !hasPaidOff && cacheRule != nil && age < cacheRule.stale {
		wait = refillInterval / 4
	}
	if wait > 0 && !key.removed.Load() {
		time.AfterFunc(wait, func() {
			state.mu.Lock()
			defer state.mu.Unlock()
			v.invalidateWhenDue(key)
		})
		return
	}
	if state.filled {
		v.requestTracking(key)
	}
	state.waiting = false
	restartCount(key)
	beginGeneration(key)
	v.adapter.KeyChanged(key.Name)
}

func restartCount(key *Key) {
	key.invalidation.countedFrom = Now()
	key.invalidation.hitsBefore = key.local.Load()
}

func beginGeneration(key *Key) {
	key.generation.Add(1)
	key.invalidation.filled = false
	key.invalidation.generationBegan = Now()
}
