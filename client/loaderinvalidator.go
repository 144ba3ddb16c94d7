package client

import (
	"context"
	"errors"
	"time"

	"github.com/keyheat/keyheat/internal/engine"
)

// loaderInvalidator removes a loader's keys from Redis and from every process, at once and again after a delay.
type loaderInvalidator struct {
	heat  *Heat
	delay time.Duration
	// stream is nil unless the loader has one.
	stream *invalidationStream
	// repeats holds the second deletes, in the order in which they are due.
	repeats chan secondDelete
}

type secondDelete struct {
	key string
	due engine.Instant
}

func newLoaderInvalidator(h *Heat, delay time.Duration) *loaderInvalidator {
	const queued, workers = 16_384, 4
	v := &loaderInvalidator{heat: h, delay: delay, repeats: make(chan secondDelete, queued)}
	for range workers {
		h.engine.Tasks.Go(v.repeat)
	}
	return v
}

func (v *loaderInvalidator) invalidate(ctx context.Context, key string) error {
	v.deleteAgainLater(key)
	return v.delete(ctx, key)
}

func (v *loaderInvalidator) deleteAgainLater(key string) {
	if !engine.TrySend(v.repeats, secondDelete{key, engine.Now() + v.delay}) {
		v.heat.engine.Problems.Add("a loader's second deletes are too far behind, so some are left out")
	}
}

// delete forgets the key last too, so that no Get in between brings the old value back from Redis.
func (v *loaderInvalidator) delete(ctx context.Context, key string) error {
	h := v.heat
	h.loaders.forget(key)
	defer h.loaders.forget(key)
	deleteErr := h.rdb.Del(ctx, key).Err()
	var streamErr error
	if v.stream != nil {
		streamErr = v.stream.add(ctx, key, deleteErr == nil)
	}
	// A ring's shards each have their own Pub/Sub. Every process listens to all of them.
	channel, message := h.engine.Writes.InvalidationMessage(ctx, key)
	return errors.Join(deleteErr, streamErr, h.rdb.Publish(ctx, channel, message).Err())
}

// repeat makes the second deletes. When the Heat is closed, it makes those that are left at once, until one fails.
func (v *loaderInvalidator) repeat() {
	closed, problems := v.heat.engine.Tasks.Context(), v.heat.engine.Problems
	for {
		var next secondDelete
		select {
		case next = <-v.repeats:
		case <-closed.Done():
			select {
			case next = <-v.repeats:
			default:
				return
			}
		}
		engine.Sleep(closed, next.due-engine.Now())
		ctx, cancel := context.WithTimeout(context.Background(), engine.BackgroundTimeout)
		err := v.delete(ctx, next.key)
		cancel()
		switch {
		case err == nil:
		case closed.Err() != nil:
			return
		case !problems.AddRefusal("a loader's second delete is refused", err):
			problems.Add("a loader's second delete has failed")
		}
	}
}
