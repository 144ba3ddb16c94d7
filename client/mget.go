package client

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
)

func isMGetOfSeveral(command *engine.Command, args []any) bool {
	return len(args) > 2 && command.Name == "MGET"
}

// splitMGet is an MGET of several keys, some of which have a cache rule that lets them be left out of it.
// Each of those is cached as an MGET of that key alone would be.
type splitMGet struct {
	cmd redis.Cmder
	// reads has an entry for each key, which is nil unless the cache answers the key, or is filled with it.
	reads []*read
	// rest asks for the keys that the cache has not answered. It is nil if there are none.
	rest *redis.SliceCmd
}

func (rd *reader) processMGet(ctx context.Context, keys engine.KeyTable, cmd redis.Cmder, next redis.ProcessHook) error {
	m := rd.splitMGet(ctx, keys, cmd, nil, engine.WaitForCommand)
	if m == nil {
		return next(ctx, cmd)
	}
	send := oneByOne(next)
	return rd.serveWithMGets(ctx, []*splitMGet{m}, send, func() error {
		if m.rest == nil {
			return nil
		}
		return send(ctx, []redis.Cmder{m.rest})
	})
}

// splitMGet returns nil if the command must go out as it is. The keys in written are never left out.
func (rd *reader) splitMGet(
	ctx context.Context, keys engine.KeyTable, cmd redis.Cmder, written []*engine.Key, othersWait time.Duration,
) *splitMGet {
	args := cmd.Args()
	command := commandOf(rd.engine, args)
	if !isMGetOfSeveral(command, args) || !canHoldValues(cmd) {
		return nil
	}
	var reads []*read
	for i, arg := range args[1:] {
		key := keyOf(keys, arg)
		if key == nil || slices.Contains(written, key) {
			continue
		}
		r := engine.NewRead(engine.Request{Key: key, Command: command, Form: int(redis.CmdTypeSlice)})
		if !r.MaySplitMGet() {
			continue
		}
		if reads == nil {
			reads = make([]*read, len(args)-1)
		}
		reads[i] = &read{Read: r, cmd: redis.NewSliceCmd(ctx, args[0], key.Name)}
	}
	if reads == nil || !rd.areOnOneShard(args[1:]) {
		return nil
	}

	m, restArgs := &splitMGet{cmd: cmd, reads: reads}, []any{args[0]}
	for i, r := range reads {
		if r != nil && !rd.routeKeyOfMGet(ctx, r, othersWait) {
			reads[i] = nil
		}
		if reads[i] == nil || r.route == engine.Lead {
			restArgs = append(restArgs, args[1+i])
		}
	}
	if len(restArgs) > 1 {
		m.rest = redis.NewSliceCmd(ctx, restArgs...)
	}
	return m
}

func canHoldValues(cmd redis.Cmder) bool {
	switch cmd.(type) {
	case *redis.SliceCmd, *redis.Cmd:
		return true
	}
	return false
}

// areOnOneShard reports whether leaving keys out can change neither where an MGET goes, nor whether it is refused.
func (rd *reader) areOnOneShard(keys []any) bool {
	if rd.shardOf == nil {
		return true
	}
	first := rd.shardOf(text(keys[0]))
	return !slices.ContainsFunc(keys[1:], func(key any) bool { return rd.shardOf(text(key)) != first })
}

// routeKeyOfMGet reports whether the read is answered, or leads a fill. It joins none, since its MGET can just as well ask for it.
func (rd *reader) routeKeyOfMGet(ctx context.Context, r *read, othersWait time.Duration) bool {
	r.route = engine.Answered
	if !rd.engine.Reads.AnswerFromCache(&r.Read) {
		r.route = rd.engine.Reads.RouteToCache(&r.Read, othersWait)
	}
	switch {
	case r.route == engine.Answered:
		r.answer()
	case r.route == engine.Lead && rd.readsReplicas:
		rd.fillFromPrimary(ctx, r)
	}
	return r.route == engine.Lead || r.route == engine.Answered && r.cmd.Err() == nil
}

// serveWithMGets calls serve, which must send the rest of each MGET, and then puts their answers together.
func (rd *reader) serveWithMGets(ctx context.Context, mgets []*splitMGet, send redis.ProcessPipelineHook, serve func() error) error {
	var leaders []*read
	for _, m := range mgets {
		leaders = append(leaders, withRoute(m.reads, engine.Lead)...)
	}
	defer rd.beginFills(ctx, leaders, send)()
	err := serve()
	for _, m := range mgets {
		m.join(err)
	}
	return err
}

// join answers the MGET, given the error with which its rest was sent.
func (m *splitMGet) join(sendErr error) {
	var rest []any
	if m.rest != nil {
		rest = m.rest.Val()
		if len(rest) != len(m.rest.Args())-1 {
			m.cmd.SetErr(firstError([]redis.Cmder{m.rest}, sendErr))
			return
		}
	}
	values := make([]any, len(m.reads))
	for i, r := range m.reads {
		if r != nil && r.route == engine.Answered {
			values[i] = r.cmd.(*redis.SliceCmd).Val()[0]
			continue
		}
		values[i], rest = rest[0], rest[1:]
		if r != nil {
			r.SetFillResult((&reply{value: []any{values[i]}}).measured(), nil)
		}
	}
	m.cmd.SetErr(nil)
	switch cmd := m.cmd.(type) {
	case *redis.SliceCmd:
		cmd.SetVal(values)
	case *redis.Cmd:
		cmd.SetVal(values)
	}
}
