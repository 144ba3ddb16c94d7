package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// anyLoader is what the rest of the package needs of a Loader, whatever its type.
type anyLoader interface {
	owns(key string) bool
	forget(key string)
	forgetAll()
	warm(ctx context.Context, key string) error
}

type loaders struct {
	mu  sync.RWMutex
	all []anyLoader
}

func (l *loaders) add(loader anyLoader) error {
	const most = 1024
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.all) >= most {
		return fmt.Errorf("keyheat: there are %d loaders already: make one for each kind of value, and keep it", most)
	}
	l.all = append(l.all, loader)
	return nil
}

func (l *loaders) list() []anyLoader {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.all
}

func (l *loaders) owning(key string) []anyLoader {
	return slices.DeleteFunc(slices.Clone(l.list()), func(loader anyLoader) bool { return !loader.owns(key) })
}

func (l *loaders) forget(key string) {
	for _, loader := range l.owning(key) {
		loader.forget(key)
	}
}

func (l *loaders) forgetAll() {
	for _, loader := range l.list() {
		loader.forgetAll()
	}
}

// stored is a loader's key as Redis has it.
type stored struct {
	text string
	left time.Duration
	err  error
}

// readStored does not wait for a stalled server. The application's client may well ignore a deadline.
func (h *Heat) readStored(ctx context.Context, key string) stored {
	const patience = 500 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer := make(chan stored, 1)
	go func() {
		pipe := h.router.client.Pipeline()
		text, left := pipe.Get(ctx, key), pipe.PTTL(ctx, key)
		_, _ = pipe.Exec(ctx) // without its TTL, a value is not kept here
		answer <- stored{text.Val(), left.Val(), text.Err()}
	}()
	select {
	case s := <-answer:
		return s
	case <-ctx.Done():
		return stored{err: ctx.Err()}
	}
}

// invalidate forgets the key last, so that no Get in between brings the old value back from Redis.
func (h *Heat) invalidate(ctx context.Context, key string) error {
	h.loaders.forget(key)
	defer h.loaders.forget(key)
	rdb := h.router.client
	deleted := rdb.Del(ctx, key).Err()
	changed := rule.Message{Changed: &rule.Changed{Key: []byte(key), By: h.id}}
	if h.servers != nil {
		if options, err := h.servers.primaryOf(ctx, key); err == nil {
			changed.Changed.DB = options.DB
		}
	}
	// A ring's shards each have their own Pub/Sub. Every process listens to all of them.
	return errors.Join(deleted, rdb.Publish(ctx, h.prefix.Control(), changed.Encode()).Err())
}

// secondDeletes holds invalidations in the order in which they are due.
type secondDeletes struct {
	heat  *Heat
	delay time.Duration
	queue chan secondDelete
}

type secondDelete struct {
	key string
	due instant
}

func (h *Heat) newSecondDeletes(delay time.Duration) *secondDeletes {
	const queued, workers = 16_384, 4
	d := &secondDeletes{h, delay, make(chan secondDelete, queued)}
	for range workers {
		h.spawn(d.run)
	}
	return d
}

func (d *secondDeletes) add(key string) {
	if !offer(d.queue, secondDelete{key, now() + d.delay}) {
		d.heat.problems.add("a loader's second deletes are too far behind, so some are left out")
	}
}

// run does at once those that are left when the Heat is closed, until one fails.
func (d *secondDeletes) run() {
	h := d.heat
	for {
		var next secondDelete
		select {
		case next = <-d.queue:
		case <-h.ctx.Done():
			select {
			case next = <-d.queue:
			default:
				return
			}
		}
		sleep(h.ctx, next.due-now())
		ctx, cancel := context.WithTimeout(context.Background(), backgroundTimeout)
		err := h.invalidate(ctx, next.key)
		if cancel(); err != nil && h.ctx.Err() != nil {
			return
		} else if err != nil && !h.problems.addRefusal("a loader's second delete is refused", err) {
			h.problems.add("a loader's second delete has failed")
		}
	}
}

// localHits counts a loader's reads of one key that never left the process.
type localHits struct {
	key   string
	count atomic.Int64
}

// countHit queues the key for the next report on its first hit. The busiest come first, so they are the ones that fit.
func (h *Heat) countHit(hits *localHits) {
	if h.counting.Load() && hits.count.Add(1) == 1 && !offer(h.hitKeys, hits) {
		hits.count.Store(0)
	}
}
