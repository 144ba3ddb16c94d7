package client

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
)

// loaderStore is a loader's second level. It never waits long for a stalled server.
type loaderStore struct {
	rdb      redis.UniversalClient
	problems *engine.Problems
}

// stored is a loader's key as Redis has it.
type stored struct {
	text string
	left time.Duration
	err  error
}

func (s loaderStore) read(ctx context.Context, key string) stored {
	const longestWait = 500 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	// The application's client may well ignore the deadline.
	answer := make(chan stored, 1)
	go func() {
		pipe := s.rdb.Pipeline()
		text, left := pipe.Get(ctx, key), pipe.PTTL(ctx, key)
		_, _ = pipe.Exec(ctx) // without its TTL, a value is not kept here
		answer <- stored{text.Val(), left.Val(), text.Err()}
	}()
	select {
	case found := <-answer:
		return found
	case <-ctx.Done():
		return stored{err: ctx.Err()}
	}
}

// fill stores a value that was loaded, unless another process has stored one meanwhile, which is no older.
// If that fails, the next reader loads again.
func (s loaderStore) fill(ctx context.Context, key string, text []byte, ttl time.Duration) {
	// The callers have their value already. The wait only keeps the write ahead of their own next Invalidate, on a healthy server.
	const longestWait = 50 * time.Millisecond
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(ctx, engine.BackgroundTimeout)
		defer cancel()
		s.problems.AddRefusal("a loader cannot fill Redis", s.rdb.SetNX(ctx, key, text, ttl).Err())
	}()
	select {
	case <-done:
	case <-time.After(longestWait):
	}
}
