package client

import (
	"context"
	"sync/atomic"
	"time"
)

// instant is a time on the monotonic clock that fits in an atomic.
type instant = time.Duration

// The hour puts the zero instant further back than any rule's bound.
var origin = time.Now().Add(-time.Hour)

func now() instant { return time.Since(origin) }

type atomicInstant struct{ atomic.Int64 }

func (a *atomicInstant) get() instant  { return instant(a.Load()) }
func (a *atomicInstant) set(t instant) { a.Store(int64(t)) }

// serverClock is the clock that rules expire by. Until a server has been asked,
// this machine's stands in.
type serverClock struct{ offset atomic.Int64 }

func (c *serverClock) set(server time.Time, at instant) {
	c.offset.Store(server.UnixNano() - int64(at))
}

func (c *serverClock) unixMs(at instant) int64 { return (int64(at) + c.offset.Load()) / 1e6 }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// offer sends if there is room.
func offer[T any](to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	default:
		return false
	}
}
