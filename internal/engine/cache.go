package engine

import (
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/keyheat/keyheat/internal/base/flight"
)

// entry is the last reply to a request.
type entry struct {
	// reply is nil if the reply could not be cached. For one staleness bound, reads then go straight to the server.
	reply      Reply
	generation uint64
	// It ages from when its request was sent, and is good for life.
	sent Instant
	life time.Duration
	// fieldExpires is the earliest that one of the reply's hash fields expires, or 0 if none does.
	fieldExpires Instant
}

// answerWith gives the read the entry's reply, if the entry is good for it. The entry may be nil.
func (r *Read) answerWith(e *entry) bool {
	if e == nil || e.reply == nil || e.generation != r.generation || r.began-e.sent >= min(e.life, r.rules.cache.stale) {
		return false
	}
	r.Reply = e.reply
	r.Key.local.Add(1)
	return true
}

// cache holds the replies of the keys that have a cache rule or a limit.
type cache struct {
	*shared
	invalidator *invalidator
	// An old entry stays until it is replaced or evicted, since a limit may still serve it.
	entries *otter.Cache[Request, *entry]
	fills   flight.Group[Request, *fill]
	expiry  expiryReader
}

func newCache(s *shared, invalidator *invalidator) *cache {
	const perEntry = 256
	weigh := func(request Request, e *entry) uint32 {
		if e.reply == nil {
			return uint32(perEntry + len(request.Args))
		}
		return uint32(perEntry + int64(len(request.Args)) + e.reply.Size())
	}
	entries := otter.Must(&otter.Options[Request, *entry]{MaximumWeight: uint64(s.config.CacheBytes), Weigher: weigh})
	return &cache{shared: s, invalidator: invalidator, entries: entries, expiry: expiryReader{problems: s.problems}}
}

// get returns nil if there is no entry.
func (c *cache) get(request Request) *entry {
	e, _ := c.entries.GetIfPresent(request)
	return e
}

func (c *cache) dropRemovedKeys() {
	for request := range c.entries.Keys() {
		if request.Key.removed.Load() {
			c.entries.Invalidate(request)
		}
	}
}

// joinOrLead has concurrent misses of one request share one trip to the server.
func (c *cache) joinOrLead(r *Read, othersWait time.Duration) Route {
	stale := r.rules.cache.stale
	if last := c.get(r.Request); last != nil && last.reply == nil && r.began-last.sent < stale {
		return Send
	}
	canJoin := func(f *fill) bool { return f.generation == r.generation && r.began < f.overdue }
	begin := func(*flight.Flight[*fill]) *fill { return newFill(r.generation, min(othersWait, stale)) }
	var leads bool
	r.fill, leads = c.fills.Join(r.Request, canJoin, begin)
	if !leads {
		return Joined
	}
	// Another fill may have been completed since the read looked.
	last := c.get(r.Request)
	if r.answerWith(last) {
		r.fill.Value.entry = last
		c.fills.Complete(r.Request, r.fill, func() {})
		return Answered
	}
	if last != nil && last.generation != r.generation {
		r.rules.cache.health.spoiled.Add(1)
	}
	c.invalidator.noteFill(r.Key)
	return Lead
}
