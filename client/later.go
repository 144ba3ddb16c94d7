package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	flushEvery  = 100 * time.Millisecond
	maxBuffered = 10_000
)

var errBufferFull = errors.New("keyheat: the buffer of counts is full, or closed")

// buffer holds the sums that AddLater has not sent.
type buffer struct {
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
	h := c.number.heat
	h.buffer.start.Do(func() {
		h.spawn(func() {
			for sleep(h.ctx, flushEvery) {
				if err := h.flushBuffer(); err != nil {
					h.problems.add("buffered counts: %v", err)
				}
			}
		})
	})
	return h.buffer.add(c.number.Key, delta)
}

func (b *buffer) add(key string, delta int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum, known := b.sums[key]
	switch {
	case b.closed || !known && len(b.sums) >= maxBuffered:
		return errBufferFull
	case delta > 0 && sum > math.MaxInt64-delta || delta < 0 && sum < math.MinInt64-delta:
		return errors.New("keyheat: the buffered count would overflow")
	case b.sums == nil:
		b.sums = map[string]int64{}
	}
	b.sums[key] = sum + delta
	return nil
}

// flushBuffer returns an error for counts that are lost, or may be.
func (h *Heat) flushBuffer() error {
	const atOnce = 8
	b := &h.buffer
	b.flushing.Lock()
	defer b.flushing.Unlock()
	b.mu.Lock()
	sums := b.sums
	b.sums = nil
	b.mu.Unlock()

	deadline := time.Now().Add(2 * backgroundTimeout)
	var sending errgroup.Group
	sending.SetLimit(atOnce)
	for key, sum := range sums {
		sending.Go(func() error {
			// A server that does not answer must not hold Close up for each key in turn.
			unsent, err := time.Now().After(deadline), error(context.DeadlineExceeded)
			if !unsent {
				ctx, cancel := context.WithTimeout(context.Background(), backgroundTimeout)
				defer cancel()
				err = h.number(key).add(ctx, sum)
			}
			if err == nil || (unsent || isOutage(err)) && b.add(key, sum) == nil {
				return nil
			}
			return fmt.Errorf("some were not added, or not acknowledged: %w", err)
		})
	}
	return sending.Wait()
}

// isOutage reports whether a command was not applied, for a reason that may pass.
func isOutage(err error) bool {
	code, _ := refusalOf(err)
	return neverApplied(err) && !slices.Contains([]string{"ERR", "WRONGTYPE", "NOPERM"}, code)
}

func (h *Heat) closeBuffer() error {
	// A flush that is under way may still put sums back.
	h.buffer.flushing.Lock()
	h.buffer.mu.Lock()
	h.buffer.closed = true
	h.buffer.mu.Unlock()
	h.buffer.flushing.Unlock()
	if err := h.flushBuffer(); err != nil {
		return fmt.Errorf("keyheat: buffered counts: %w", err)
	}
	return nil
}
