package client

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// announceEvery merges the announcements of a key that is written very often.
const announceEvery = 10 * time.Millisecond

// writtenKeys is the keys whose writes are still to be announced.
type writtenKeys struct {
	keys chan *ruledKey
	wake chan struct{}
	// announcing lets Close wait for the announcements that are under way.
	announcing sync.Mutex
}

func (w *writtenKeys) init() {
	w.keys, w.wake = make(chan *ruledKey, maxRules+maxPromoted), make(chan struct{}, 1)
}

// wrote makes a write visible to this process at once. Others hear of it soon,
// and the writer does not wait for that: the bound covers the gap.
func (h *Heat) wrote(key *ruledKey) {
	key.wroteAt.set(now())
	key.generation.Add(1)
	if !key.unannounced.Swap(true) {
		if !offer(h.written.keys, key) {
			key.unannounced.Store(false)
		}
		offer(h.written.wake, struct{}{})
	}
}

func (h *Heat) announceWrites() {
	for {
		select {
		case <-h.written.wake:
			h.announce()
			sleep(h.ctx, announceEvery)
		case <-h.ctx.Done():
			return
		}
	}
}

// announce tells other processes to forget the written keys, and drops their copies.
func (h *Heat) announce() {
	h.written.announcing.Lock()
	defer h.written.announcing.Unlock()
	ctx, cancel := context.WithTimeout(h.ctx, 2*detourTimeout)
	defer cancel()
	pipes := map[*side]redis.Pipeliner{}
	queue := func(key string, add func(redis.Pipeliner, *side)) {
		if s, err := h.sideFor(ctx, key); err == nil && !s.failing.Load() {
			if pipes[s] == nil {
				pipes[s] = s.Pipeline()
			}
			add(pipes[s], s)
		}
	}
	for range len(h.written.keys) {
		key := <-h.written.keys
		key.unannounced.Store(false)
		rules := key.rules.Load()
		if rules.cache != nil {
			queue(key.name, func(pipe redis.Pipeliner, s *side) {
				changed := &rule.Changed{DB: s.meter.db, Key: []byte(key.name), By: h.id}
				pipe.Publish(ctx, h.prefix.Control(), rule.Message{Changed: changed}.Encode())
			})
		}
		if rules.copies != nil {
			for _, c := range rules.copies.copies {
				queue(c.name, func(pipe redis.Pipeliner, _ *side) { pipe.Unlink(ctx, c.name) })
			}
		}
	}
	var sending sync.WaitGroup
	for s, pipe := range pipes {
		sending.Go(func() {
			if _, err := pipe.Exec(ctx); err != nil && !h.problems.addRefusal("others see this process's writes only by the bound", err) {
				h.fail(s)
			}
		})
	}
	sending.Wait()
}
