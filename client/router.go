package client

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// router is the hook that decides which commands follow rules.
//
// Watch, Conn and WithTimeout build chains of hooks that look just like the
// client's own. A read inside Watch arrives as a plain GET, and caching it would
// lose updates. So rules apply only in the chains that a probe, sent through
// the attached client, has been seen to take.
type router struct {
	engine     *engine.Engine
	client     redis.UniversalClient
	reader     reader
	increments incrementMerger

	// rebuilt is set by any new chain. After AddHook, that is the client's own.
	rebuilt atomic.Bool
	// stateful is set once the pool's connections may be in a transaction or another database.
	stateful atomic.Bool
	// hookAddedLater is set if the client's own chain is built anew once attached is set.
	// That hook lies between the router and the servers.
	attached, hookAddedLater atomic.Bool
}

func newRouter(e *engine.Engine, rdb redis.UniversalClient, fallback func(context.Context, redis.Cmder) error) *router {
	cluster, isCluster := rdb.(clusterClient)
	return &router{
		engine: e, client: rdb, increments: incrementMerger{e},
		reader: reader{engine: e, fallback: fallback, readsReplicas: isCluster && cluster.Options().ReadOnly, shardOf: shardFinder(rdb)},
	}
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
	ctx := r.engine.Tasks.Context()
	p := &probe{StatusCmd: redis.NewStatusCmd(ctx, "ping"), from: r}
	pipe := r.client.Pipeline()
	// An error only means that a chain was not found, and follows no rules.
	_ = r.client.Process(ctx, p)
	_ = pipe.Process(ctx, p)
	_, _ = pipe.Exec(ctx)
	return !p.taken
}

// findNewChains probes the client again if its chains may have been built anew, and there is a rule to follow.
func (r *router) findNewChains() {
	if r.engine.Keys.Table() != nil && r.rebuilt.Swap(false) {
		r.findOwnChains()
	}
}

// answerProbe reports whether the probe goes no further. own says whether its chain is known to be the client's own.
func (r *router) answerProbe(p *probe, own *atomic.Bool) bool {
	if r.engine.Tasks.Context().Err() != nil {
		return false
	}
	p.taken = p.from != r
	if !p.taken && !own.Load() {
		if r.attached.Load() && !r.hookAddedLater.Swap(true) {
			// The rules that this rules out must end before the chain follows any.
			r.engine.Rules.Apply()
		}
		own.Store(true)
	}
	p.SetVal("PONG")
	return true
}

const statefulPool = "WATCH, MULTI or SELECT was sent on a pooled connection"

func (r *router) whyNotFollow(kind rule.Kind) string {
	// A read on the engine's own connections would skip a later hook, which may decode values.
	usesOwnConnections := kind == rule.Copies || kind == rule.ReplicaReads || kind == rule.Cache && r.reader.readsReplicas
	switch {
	case r.stateful.Load():
		return statefulPool
	case usesOwnConnections && r.hookAddedLater.Load():
		return "it would skip a hook that was added after Attach"
	}
	return ""
}

func (r *router) stopForGood() {
	if !r.stateful.Swap(true) {
		r.engine.Problems.Add("rules are not followed: %s", statefulPool)
	}
}

func (r *router) DialHook(next redis.DialHook) redis.DialHook { return next }

func (r *router) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	var own atomic.Bool
	r.rebuilt.Store(true)
	return func(ctx context.Context, cmd redis.Cmder) error {
		if p, isProbe := cmd.(*probe); isProbe && r.answerProbe(p, &own) {
			return nil
		}
		if !own.Load() {
			return next(ctx, cmd)
		}
		if stateChangeOf(cmd.Args()) != noChange {
			r.stopForGood()
		}
		keys := r.engine.Keys.Table()
		if keys == nil || r.stateful.Load() {
			return next(ctx, cmd)
		}
		return r.process(ctx, keys, cmd, next)
	}
}

func (r *router) process(ctx context.Context, keys engine.KeyTable, cmd redis.Cmder, next redis.ProcessHook) error {
	args := cmd.Args()
	if len(args) < 2 || ctx.Err() != nil {
		return next(ctx, cmd)
	}
	key := keyOf(keys, args[1])
	if key == nil && len(args) == 2 {
		return next(ctx, cmd)
	}
	command := commandOf(r.engine, args)
	switch {
	case isMGetOfSeveral(command, args):
		return r.reader.processMGet(ctx, keys, cmd, next)
	case key == nil:
	case command.PlainRead:
		return r.reader.process(ctx, key, command, cmd, next)
	case r.increments.process(ctx, key, command, cmd, next):
		return cmd.Err()
	}
	return next(ctx, cmd)
}

func (r *router) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	var own atomic.Bool
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if len(cmds) == 1 {
			if p, isProbe := cmds[0].(*probe); isProbe && r.answerProbe(p, &own) {
				return nil
			}
		}
		if !own.Load() {
			return next(ctx, cmds)
		}
		for _, cmd := range cmds {
			if change := stateChangeOf(cmd.Args()); change == selects || change == watches {
				r.stopForGood()
			}
		}
		keys := r.engine.Keys.Table()
		if keys == nil || r.stateful.Load() || ctx.Err() != nil {
			return next(ctx, cmds)
		}
		return r.processPipeline(ctx, keys, cmds, next)
	}
}

// processPipeline answers the increments first, so that the other commands still follow them.
func (r *router) processPipeline(ctx context.Context, keys engine.KeyTable, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
	var err error
	left := r.increments.processPipeline(ctx, keys, cmds, next)
	if len(left) > 0 {
		err = r.reader.processPipeline(ctx, keys, left, next)
	}
	if len(left) == len(cmds) {
		return err
	}
	return firstError(cmds, err)
}

// firstError is what go-redis returns for a pipeline: the first command's error, or else the given one.
func firstError(cmds []redis.Cmder, otherwise error) error {
	for _, cmd := range cmds {
		if cmd.Err() != nil {
			return cmd.Err()
		}
	}
	return otherwise
}
