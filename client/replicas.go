package client

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/info"
)

// replicaSet is the replicas of a key's node.
type replicaSet struct {
	current   atomic.Pointer[[]*replica]
	restUntil atomicInstant
}

type replica struct {
	side *side
	// hasAllUntil is the latest time up to which it is known to have every write.
	hasAllUntil atomicInstant
	checking    atomic.Bool
}

// mark is how far a primary's writes had come, at the least, at some time.
type mark struct {
	at      instant
	history string
	offset  int64
}

// chooseReplica returns nil if none is known to be within the bound.
func chooseReplica(l *lease, key string) *detour {
	set, at := l.replicas, now()
	replicas := set.current.Load()
	if replicas == nil || at < set.restUntil.get() {
		return nil
	}
	var chosen *side
	healthy := 0
	for _, r := range *replicas {
		if at-r.hasAllUntil.get() < l.stale && !r.side.failing.Load() {
			if healthy++; rand.N(healthy) == 0 {
				chosen = r.side
			}
		}
	}
	if chosen == nil {
		return nil
	}
	// A replica does not know that its primary has moved a key to another node.
	return &detour{chosen, key, func() { set.restUntil.set(now() + l.rest()) }}
}

// watchReplicas compares replication offsets. INFO's own lag is only the time
// since the last acknowledgement, which bounds nothing.
func (h *Heat) watchReplicas(ctx context.Context, l *lease) {
	const checksPerBound = 4
	var (
		marks    []mark
		known    = map[string]*replica{}
		checking sync.WaitGroup
	)
	defer checking.Wait()
	for wait := time.Duration(0); sleep(ctx, wait); {
		wait = min(max(l.stale/checksPerBound, 25*time.Millisecond), time.Second)
		asked := now()
		primary, state, err := h.askPrimary(ctx, string(l.Key))
		if err != nil {
			if h.problems.addRefusal("replicas are not read, since their lag is unknown", err) {
				wait = retryRefused
			}
			continue
		}
		marks = slices.DeleteFunc(slices.Clone(marks), func(m mark) bool { return asked-m.at > l.stale })
		marks = append(marks, mark{asked, state.ReplicationID, state.Offset})

		maps.DeleteFunc(known, func(addr string, _ *replica) bool { return !slices.Contains(state.Replicas, addr) })
		for _, addr := range state.Replicas {
			side, err := h.side(sideID{addr, true}, func() *redis.Options { return replicaOptions(primary.Options(), addr) })
			if err != nil {
				return
			}
			if known[addr] == nil || known[addr].side != side {
				known[addr] = &replica{side: side}
			}
			// One that hangs must not hold up the checks of the others.
			if r, marks := known[addr], marks; !r.checking.Swap(true) {
				checking.Go(func() { r.check(ctx, marks) })
			}
		}
		l.replicas.current.Store(new(slices.Collect(maps.Values(known))))
	}
}

func (h *Heat) askPrimary(ctx context.Context, key string) (*side, *info.Info, error) {
	primary, err := h.sideFor(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	state, err := askReplication(ctx, primary)
	if err == nil && state.IsReplica {
		h.servers.doubt()
		err = errors.New("it is not the primary")
	}
	return primary, state, err
}

func askReplication(ctx context.Context, server redis.Cmdable) (*info.Info, error) {
	text, err := server.Info(ctx, "replication").Result()
	return info.Parse(text), err
}

func (r *replica) check(ctx context.Context, marks []mark) {
	defer r.checking.Store(false)
	state, err := askReplication(ctx, r.side)
	if err != nil || !state.LinkUp {
		r.hasAllUntil.set(0)
		return
	}
	for _, m := range marks {
		if m.history == state.ReplicationID && m.offset <= state.Offset {
			r.hasAllUntil.set(m.at)
		}
	}
}

// failoverAddr is what a failover client has for an address. Its dialer always leads to the primary.
const failoverAddr = "FailoverClient"

func replicaOptions(primary *redis.Options, addr string) *redis.Options {
	options := sideOptions(primary)
	if options.Network, options.Addr = "tcp", addr; primary.Addr == failoverAddr {
		options.Dialer = nil
	}
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		// Between two checks, a replica may restart with nothing in it.
		if state, err := askReplication(ctx, conn); err != nil || !state.LinkUp {
			return errors.Join(errors.New("the replica has no link to its primary"), err)
		}
		_ = conn.ReadOnly(ctx).Err() // only a cluster's replicas need it, or know it
		if primary.OnConnect != nil {
			return primary.OnConnect(ctx, conn)
		}
		return nil
	}
	return options
}
