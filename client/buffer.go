package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

const (
	flushEvery  = 100 * time.Millisecond
	maxBuffered = 10_000
)

var errBufferFull = errors.New("keyheat: the buffer of counts is full, or closed")

// buffer holds the sums that AddLater has not sent.
type buffer struct {
	heat *Heat

	mu     sync.Mutex
	sums   map[string]int64
	closed bool
	// flushing lets Close wait for the flush that is under way.
	flushing sync.Mutex
	start    sync.Once
}

// AddLater is Add for counts that can bear a loss. It returns at once, and the sum
// goes out within 100 ms, or on Close. A crash loses what is unsent, and so may a
// lost reply, which OnError hears of. While the server cannot be reached, the sums
// are kept. It fails, and counts nothing, if 10,000 other keys are waiting.
func (c Counter) AddLater(delta int64) error {
	b := c.number.heat.buffer
	b.start.Do(func() { b.heat.engine.Tasks.Go(b.flushPeriodically) })
	return b.add(c.number.Key, delta)
}

func (b *buffer) flushPeriodically() {
	e := b.heat.engine
	for engine.Sleep(e.Tasks.Context(), flushEvery) {
		if err := b.flush(); err != nil {
			e.Problems.Add("buffered counts: %v", err)
		}
	}
}

func (b *buffer) add(key string, delta int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum, known := b.sums[key]
	switch {
	case b.closed || !known && len(b.sums) >= maxBuffered:
		return errBufferFull
	case delta > 0 && sum > math.MaxInt64-delta || delta < 0 && sum <= math.MinInt64-delta:
		return errors.New("keyheat: the buffered count would overflow")
	case b.sums == nil:
		b.sums = map[string]int64{}
	}
	b.sums[key] = sum + delta
	return nil
}

// flush returns an error for counts that are lost, or may be.
func (b *buffer) flush() (lost error) {
	const atOnce = 1000
	b.flushing.Lock()
	defer b.flushing.Unlock()
	b.mu.Lock()
	sums := b.sums
	b.sums = nil
	b.mu.Unlock()

	// A server that does not answer must not hold Close up for each pipeline in turn.
	var stuck error
	for keys := range slices.Chunk(slices.Collect(maps.Keys(sums)), atOnce) {
		errs, unsent := slices.Repeat([]error{stuck}, len(keys)), stuck != nil
		if !unsent {
			errs = b.addSums(keys, sums)
		}
		for i, err := range errs {
			if err != nil && (!unsent && !rediserr.IsOutage(err) || b.add(keys[i], sums[keys[i]]) != nil) {
				lost = fmt.Errorf("some were not added, or not acknowledged: %w", err)
			}
		}
		if !slices.ContainsFunc(errs, func(err error) bool { return !rediserr.IsNoReply(err) }) {
			stuck = errs[0]
		}
	}
	return lost
}

// addSums adds to the originals, which at this rate need no relief.
func (b *buffer) addSums(keys []string, sums map[string]int64) []error {
	ctx, cancel := context.WithTimeout(context.Background(), engine.BackgroundTimeout)
	defer cancel()
	pipe, cmds, errs := b.heat.rdb.Pipeline(), make([]*redis.StringSliceCmd, len(keys)), make([]error, len(keys))
	for i, key := range keys {
		// By its source, since a pipeline cannot send it again to a server that does not know it.
		cmds[i] = newScriptCmd(ctx, []any{"eval", split.AddToOriginal.Source}, []string{key}, []any{sums[key], -sums[key]})
		_ = pipe.Process(ctx, scriptOnce{cmds[i]}) // only queues
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	for i, cmd := range cmds {
		errs[i] = cmd.Err()
		if errs[i] == nil && !split.IsDone(cmd.Val()) {
			_, errs[i] = newNumber(b.heat, keys[i]).Add(ctx, sums[keys[i]], true)
		}
	}
	return errs
}

func (b *buffer) close() error {
	// A flush that is under way may still put sums back.
	b.flushing.Lock()
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.flushing.Unlock()
	if err := b.flush(); err != nil {
		return fmt.Errorf("keyheat: buffered counts: %w", err)
	}
	return nil
}
