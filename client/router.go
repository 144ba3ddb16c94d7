package client

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// router is the hook that carries rules out.
//
// Watch, Conn and WithTimeout build chains of hooks that look just like the
// client's own. A read inside Watch arrives as a plain GET, and caching it would
// lose updates. So rules apply only in the chains that a probe, sent through
// the attached client, has been seen to take.
type router struct {
	heat   *Heat
	client redis.UniversalClient
	// rebuilt is set by any new chain. After AddHook, that is the client's own.
	rebuilt atomic.Bool
	// stateful is set once the pool's connections may be in a transaction or another database.
	stateful atomic.Bool
	// buried is set if the client's own chain is built anew once attached is set:
	// a hook now lies between the router and the servers.
	attached, buried atomic.Bool
}

// probe is a PING that the router answers itself.
type probe struct {
	*redis.StatusCmd
	from *router
	// taken is set by another attachment's router.
	taken bool
}

// findOwnChains reports whether the client has no other attachment.
func (r *router) findOwnChains() bool {
	ctx := r.heat.ctx
	p := &probe{StatusCmd: redis.NewStatusCmd(ctx, "ping"), from: r}
	pipe := r.client.Pipeline()
	// An error only means that a chain was not found, and follows no rules.
	_ = r.client.Process(ctx, p)
	_ = pipe.Process(ctx, p)
	_, _ = pipe.Exec(ctx)
	return !p.taken
}

func (r *router) refresh() {
	if r.heat.ruled.Load() != nil && r.rebuilt.Swap(false) {
		r.findOwnChains()
	}
}

func (r *router) working() bool { return !r.stateful.Load() }

// carries reports whether a kind of rule can be followed. A read on the
// package's own connections would skip a later hook, which may decode values.
func (r *router) carries(kind rule.Kind) bool {
	ownConnections := kind == rule.Copies || kind == rule.ReplicaReads || kind == rule.Cache && r.heat.readsReplicas
	return r.working() && (!ownConnections || !r.buried.Load())
}

// answers reports whether cmd is a probe that goes no further.
func (r *router) answers(cmd redis.Cmder, own *atomic.Bool) bool {
	p, isProbe := cmd.(*probe)
	if !isProbe || r.heat.ctx.Err() != nil {
		return false
	}
	if p.taken = p.from != r; !p.taken && !own.Load() {
		if r.attached.Load() && !r.buried.Swap(true) {
			// The leases that it rules out must end before the chain follows any.
			r.heat.applyRules()
		}
		own.Store(true)
	}
	p.SetVal("PONG")
	return true
}

func (r *router) stopForGood() {
	if !r.stateful.Swap(true) {
		r.heat.problems.add("rules are not followed: WATCH, MULTI or SELECT was sent on a pooled connection")
	}
}

func (r *router) DialHook(next redis.DialHook) redis.DialHook { return next }

func (r *router) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	var own atomic.Bool
	r.rebuilt.Store(true)
	return func(ctx context.Context, cmd redis.Cmder) error {
		if r.answers(cmd, &own) {
			return nil
		}
		if own.Load() {
			if stateChangeOf(cmd.Args()) != noChange {
				r.stopForGood()
			}
			if ruled := r.heat.ruled.Load(); ruled != nil && r.working() {
				return r.heat.process(ctx, ruled, cmd, next)
			}
		}
		return next(ctx, cmd)
	}
}

func (r *router) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	var own atomic.Bool
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if len(cmds) == 1 && r.answers(cmds[0], &own) {
			return nil
		}
		if own.Load() {
			for _, cmd := range cmds {
				if change := stateChangeOf(cmd.Args()); change == selects || change == watches {
					r.stopForGood()
				}
			}
			if ruled := r.heat.ruled.Load(); ruled != nil && r.working() {
				return r.heat.processPipeline(ctx, ruled, cmds, next)
			}
		}
		return next(ctx, cmds)
	}
}
