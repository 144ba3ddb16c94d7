package engine

import (
	"sync/atomic"
	"time"
)

const tooManyWrites = "the key is written so often that most reads still go to it"

// health says whether a rule is doing its job in this process.
type health struct {
	// obstacle is nil unless something keeps the rule from working at all.
	obstacle atomic.Pointer[obstacle]
	// relieved counts the reads that a copy or a replica has served, and spoiled those that a write has sent to the key's primary.
	relieved, spoiled atomic.Int64

	// The rest is guarded by the lock of Rules.
	countingSince   Instant
	spoiledByWrites bool
	// cacheHits is the key's total as of countingSince.
	cacheHits int64
}

type obstacle struct {
	// text is empty while it is too early to say whether the rule works.
	text  string
	until Instant
}

const forever = 100 * 365 * 24 * time.Hour

// block records why the rule does not work. That holds for the given time, or until unblock.
func (h *health) block(text string, length time.Duration) {
	h.obstacle.Store(&obstacle{text, Now() + length})
}

func (h *health) unblock() { h.obstacle.Store(nil) }

// update judges the reads since the last judgement, if there has been time for enough of them.
// cacheHits is the key's total so far.
func (h *health) update(cacheHits int64) {
	const period, fewestReads = 1500 * time.Millisecond, 10
	if Now()-h.countingSince < period {
		return
	}
	relieved, spoiled := h.relieved.Swap(0)+cacheHits-h.cacheHits, h.spoiled.Swap(0)
	h.spoiledByWrites = spoiled >= fewestReads && spoiled > relieved
	h.countingSince = Now()
	h.cacheHits = cacheHits
}

// status returns what is wrong with the rule, if anything. A rule that writes spoil still works, between the writes.
func (h *health) status() (problem string, works bool) {
	if o := h.obstacle.Load(); o != nil && Now() < o.until {
		return o.text, false
	}
	if h.spoiledByWrites {
		return tooManyWrites, true
	}
	return "", true
}
