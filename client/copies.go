package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// replicaKey is one copy of a key.
type replicaKey struct {
	name      string
	refilling atomic.Bool
	restUntil atomicInstant
}

// chooseCopy gives the original, for which it returns nil, as even a chance as any copy.
func (h *Heat) chooseCopy(ctx context.Context, l *lease) *detour {
	at := rand.N(len(l.copies) + 1)
	if at == len(l.copies) {
		return nil
	}
	c := l.copies[at]
	if c.refilling.Load() || now() < c.restUntil.get() {
		return nil
	}
	side, err := h.sideFor(ctx, c.name)
	if err != nil || side.failing.Load() {
		return nil
	}
	return &detour{side, c.name, func() {
		if !c.refilling.Swap(true) {
			h.spawn(func() {
				c.restUntil.set(now() + h.restAfter(l, h.refill(l, c.name, side)))
				c.refilling.Store(false)
			})
		}
	}}
}

var errTooLarge = errors.New("the key is too large")

func (h *Heat) restAfter(l *lease, refill error) time.Duration {
	switch {
	case refill == nil:
		return 0
	case errors.Is(refill, errTooLarge):
		h.problems.add("a key is not copied: it is over the application's limit of bytes")
		return retryRefused
	case h.problems.addRefusal("copies cannot be refilled", refill):
		return retryRefused
	}
	return l.rest()
}

// refill dates the copy's expiry from the destination's clock before the
// original was read. However long the refill is held up, the copy is then gone
// within the bound of that read, and no later than the original.
func (h *Heat) refill(l *lease, name string, destination *side) error {
	ctx, key := h.ctx, string(l.Key)
	began, err := destination.Time(ctx).Result()
	if err != nil {
		return err
	}
	source, err := h.sideFor(ctx, key)
	if err != nil {
		return err
	}
	tx := source.TxPipeline()
	dump, ttl := tx.Dump(ctx, key), redis.NewIntCmd(ctx, "pttl", key)
	_ = tx.Process(ctx, ttl) // only queues
	if _, err := tx.Exec(ctx); err != nil {
		return err
	}
	if int64(len(dump.Val())) > h.options.MaxValueBytes {
		return errTooLarge
	}
	life := l.stale.Milliseconds()
	if ttl.Val() != ttlNone {
		life = min(life, ttl.Val())
	}
	// A key lasts through the millisecond of its expiry.
	expiry := min(began.UnixMilli()+life-1, l.ExpiresMs)
	if err := destination.Do(ctx, "restore", name, expiry, dump.Val(), "absttl").Err(); !redis.HasErrorPrefix(err, "BUSYKEY") {
		return err
	}
	return nil
}
