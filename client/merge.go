package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// merger gathers one key's concurrent increments into batches. A batch has deltas
// of one sign, so that if their sum fits, each step towards it does.
type merger struct {
	mu    sync.Mutex
	lanes map[laneID]*lane
}

// maxLanes bounds the fields of a hash that are merged at a time.
const maxLanes = 1024

type laneID struct {
	field                 string
	inHash, typed, lowers bool
}

type lane struct {
	// open is the batch that callers can still join.
	open    *batch
	sending int
	// crowded is set if the last batch had several callers. A lone one is not kept waiting.
	crowded bool
}

type batch struct {
	members []*increment
	sum     int64
	callers int
	sealed  bool
	done    chan struct{}
	// The rest is set before done is closed. refused means that nothing was applied.
	err     error
	refused bool
}

// sendOnce is a command that go-redis does not send again after a lost reply.
type sendOnce struct{ *redis.IntCmd }

func (sendOnce) NoRetry() bool { return true }

// join adds increments of one lane to one batch, in their order, or else adds none. A new batch is sent through send.
func (h *Heat) join(ctx context.Context, send redis.ProcessHook, increments ...*increment) (joined bool) {
	first := increments[0]
	m, id := first.lease.merger, first.lane()
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.lane(id)
	if l == nil {
		return false
	}
	b := cmp.Or(l.open, &batch{})
	sum := b.sum
	for _, in := range increments {
		if sum += in.delta; (sum < 0) != id.lowers || sum == 0 {
			// It has overflowed.
			return false
		}
	}
	if l.open == nil {
		var wait time.Duration
		if l.crowded || l.sending > 0 {
			wait = first.lease.Window()
		}
		// The batch is nobody's own, so it outlives the caller who began it. Close leaves it to end by itself.
		l.open, b.done = b, make(chan struct{})
		time.AfterFunc(wait, func() { h.flush(context.WithoutCancel(ctx), first, m, l, b, send) })
	}
	for _, in := range increments {
		in.batch, in.lease = b, first.lease
	}
	b.members, b.sum, b.callers = append(b.members, increments...), sum, b.callers+1
	return true
}

// lane is nil if too many are busy.
func (m *merger) lane(id laneID) *lane {
	if m.lanes[id] == nil {
		if len(m.lanes) >= maxLanes {
			maps.DeleteFunc(m.lanes, func(_ laneID, l *lane) bool { return l.open == nil && l.sending == 0 })
		}
		if len(m.lanes) < maxLanes {
			m.lanes[id] = &lane{}
		}
	}
	return m.lanes[id]
}

func (h *Heat) flush(ctx context.Context, first *increment, m *merger, l *lane, b *batch, send redis.ProcessHook) {
	m.mu.Lock()
	b.sealed, l.open, l.crowded = true, nil, b.callers > 1
	l.sending++
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		l.sending--
		m.mu.Unlock()
		close(b.done)
	}()
	if len(b.members) == 0 {
		return
	}

	merged := sendOnce{redis.NewIntCmd(ctx, "incrby", first.key.name, b.sum)}
	if first.inHash {
		merged = sendOnce{redis.NewIntCmd(ctx, "hincrby", first.key.name, first.field, b.sum)}
	}
	if b.err = send(ctx, merged); b.err != nil {
		b.refused = neverApplied(b.err)
		return
	}
	value := merged.Val() - b.sum
	for _, in := range b.members {
		value += in.delta
		in.value = value
	}
	first.key.local.Add(int64(len(b.members) - 1))
}

// await answers the increment's command, unless the caller must send it by itself.
func (in *increment) await(ctx context.Context) (answered bool) {
	b := in.batch
	select {
	case <-b.done:
	case <-ctx.Done():
		if in.leave() || !closed(b.done) {
			in.cmd.SetErr(ctx.Err())
			return true
		}
	}
	switch {
	case b.refused:
		return false
	case b.err != nil:
		in.cmd.SetErr(b.err)
	default:
		in.answer()
	}
	return true
}

// leave takes the increment out of a batch that has not been sent.
func (in *increment) leave() (left bool) {
	m, b := in.lease.merger, in.batch
	m.mu.Lock()
	defer m.mu.Unlock()
	if !b.sealed {
		b.members, b.sum = slices.DeleteFunc(b.members, func(other *increment) bool { return other == in }), b.sum-in.delta
	}
	return !b.sealed
}

func closed(done chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
