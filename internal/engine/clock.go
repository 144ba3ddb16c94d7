package engine

import (
	"sync/atomic"
	"time"
)

// Instant is a time on the monotonic clock. Unlike a time.Time, it fits in an atomic.
type Instant = time.Duration

// The hour puts the zero Instant further back than any rule's staleness bound.
var origin = time.Now().Add(-time.Hour)

// Now returns the present Instant.
func Now() Instant { return time.Since(origin) }

type atomicInstant struct{ nanos atomic.Int64 }

func (a *atomicInstant) get() Instant  { return Instant(a.nanos.Load()) }
func (a *atomicInstant) set(t Instant) { a.nanos.Store(int64(t)) }

// ServerClock is the clock that rules expire by. Until a server has been asked, this machine's stands in.
type ServerClock struct{ offset atomic.Int64 }

func newServerClock() *ServerClock {
	c := &ServerClock{}
	c.Set(time.Now(), Now())
	return c
}

// Set records the server's time at an instant.
func (c *ServerClock) Set(server time.Time, at Instant) {
	c.offset.Store(server.UnixNano() - int64(at))
}

// UnixMs returns the server's time at an instant.
func (c *ServerClock) UnixMs(at Instant) int64 { return (int64(at) + c.offset.Load()) / 1e6 }

// clampMs turns milliseconds from a server or a message into a duration, without overflow.
func clampMs(ms int64, least, most time.Duration) time.Duration {
	return time.Duration(min(max(ms, least.Milliseconds()), most.Milliseconds())) * time.Millisecond
}
