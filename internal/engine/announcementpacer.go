package engine

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// announcementPacer holds a whole fleet to one announcement of a key in each refillInterval. Every announcement goes to every
// process, so if each writer kept only its own pace, the deliveries would grow with the square of the fleet.
//
// Each process hears all of them, and each moves its next turn on by one interval. So announcements that
// cross on their way are paid for afterwards, and the rate holds however slow the server is.
type announcementPacer struct {
	mu sync.Mutex
	// nextTurn is the same in every process, near enough. Each adds its own jitter.
	nextTurn Instant
	jitter   time.Duration
	// lastHeard is when another process's announcement last arrived.
	lastHeard Instant
}

func (p *announcementPacer) isDue(now Instant) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return now >= p.nextTurn+p.jitter
}

// isCoveredByOthers reports whether another process has made everybody forget the key since a write.
func (p *announcementPacer) isCoveredByOthers(wroteAt Instant) bool {
	// An announcement that arrives just after the write may have been published before it.
	const deliveryTime = 20 * time.Millisecond
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastHeard > wroteAt+deliveryTime
}

func (p *announcementPacer) noteOwn(now Instant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.takeTurn(now)
}

// noteOthers takes an announcement that has arrived. One that is not paced, as from an older library, takes no turn.
func (p *announcementPacer) noteOthers(paced bool, now Instant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastHeard = now
	if paced {
		p.takeTurn(now)
	}
}

func (p *announcementPacer) takeTurn(now Instant) {
	const longestDebt, longestJitter, skew = time.Minute, refillInterval / 2, 8
	p.nextTurn = min(max(p.nextTurn, now)+refillInterval, now+longestDebt)
	// Short jitters are exponentially rare, so that even among thousands of writers the first is well ahead of the second.
	p.jitter = time.Duration(max(1+math.Log(1-rand.Float64())/skew, 0) * float64(longestJitter))
}
