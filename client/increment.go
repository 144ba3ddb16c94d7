package client

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// increment is a command that a merge rule applies to.
type increment struct {
	cmd    redis.Cmder
	key    *ruledKey
	lease  *lease
	field  string
	inHash bool
	// typed is set for a Counter's, which is sent in another way.
	typed bool
	delta int64

	batch *batch
	value int64
}

// ruledIncrement returns nil for any other command, and for one that the server would refuse.
func (h *Heat) ruledIncrement(ruled *ruledKeys, cmd redis.Cmder) *increment {
	args := cmd.Args()
	if len(args) < 2 {
		return nil
	}
	name, isText := args[1].(string)
	key := (*ruled)[name]
	if key == nil || !isText {
		return nil
	}
	l := key.rules.Load().merge
	if l == nil || !h.inForce(l, now()) {
		return nil
	}
	switch cmd.(type) {
	case *redis.IntCmd, *redis.Cmd:
	default:
		return nil
	}
	in, valid := &increment{cmd: cmd, key: key, lease: l, delta: 1}, false
	command := h.commands.lookup(args).Name
	switch {
	case (command == "INCR" || command == "DECR") && len(args) == 2:
		valid = true
	case (command == "INCRBY" || command == "DECRBY") && len(args) == 3:
		in.delta, valid = wholeNumber(args[2])
	case command == "HINCRBY" && len(args) == 4:
		in.field, in.inHash = args[2].(string)
		in.delta, valid = wholeNumber(args[3])
		valid = valid && in.inHash
	}
	if command == "DECR" || command == "DECRBY" {
		in.delta = -in.delta
	}
	if !valid || in.delta == 0 || in.delta == math.MinInt64 {
		return nil
	}
	return in
}

// wholeNumber takes only what the server would.
func wholeNumber(arg any) (n int64, valid bool) {
	switch arg := arg.(type) {
	case int64:
		return arg, true
	case int:
		return int64(arg), true
	case string:
		n, err := strconv.ParseInt(arg, 10, 64)
		return n, err == nil && strconv.FormatInt(n, 10) == arg
	}
	return 0, false
}

func (in *increment) answer() {
	in.cmd.SetErr(nil)
	switch cmd := in.cmd.(type) {
	case *redis.IntCmd:
		cmd.SetVal(in.value)
	case *redis.Cmd:
		cmd.SetVal(in.value)
	}
}

// mergeOne reports whether the command has its answer.
func (h *Heat) mergeOne(ctx context.Context, ruled *ruledKeys, cmd redis.Cmder, next redis.ProcessHook) bool {
	in := h.ruledIncrement(ruled, cmd)
	return in != nil && ctx.Err() == nil && h.join(ctx, next, in) && in.await(ctx)
}

// addMerged is mergeOne for a Counter.
func (n number) addMerged(ctx context.Context, delta int64) (answered bool, err error) {
	h, key := n.heat, n.heat.ruled.Load().find(n.Key)
	if key == nil || delta == 0 || delta == math.MinInt64 || ctx.Err() != nil {
		return false, nil
	}
	in := &increment{cmd: redis.NewIntCmd(ctx), key: key, lease: key.rules.Load().merge, typed: true, delta: delta}
	send := func(ctx context.Context, merged redis.Cmder) error { return n.add(ctx, merged.Args()[2].(int64)) }
	answered = h.inForce(in.lease, now()) && h.join(ctx, send, in) && in.await(ctx)
	return answered, in.cmd.Err()
}

// mergePipeline answers a pipeline's increments first, so that its other commands
// still follow them. It returns those that are left to send.
func (h *Heat) mergePipeline(ctx context.Context, ruled *ruledKeys, cmds []redis.Cmder, next redis.ProcessPipelineHook) []redis.Cmder {
	increments := h.independentIncrements(ruled, cmds)
	if increments == nil || ctx.Err() != nil {
		return cmds
	}
	send := func(ctx context.Context, cmd redis.Cmder) error { return next(ctx, []redis.Cmder{cmd}) }
	byKey := map[*ruledKey][]*increment{}
	for _, in := range increments {
		if in != nil {
			byKey[in.key] = append(byKey[in.key], in)
		}
	}
	for _, ofOneKey := range byKey {
		h.join(ctx, send, ofOneKey...)
	}
	var left []redis.Cmder
	for i, in := range increments {
		if in == nil || in.batch == nil || !in.await(ctx) {
			left = append(left, cmds[i])
		}
	}
	return left
}

// independentIncrements is parallel to cmds, or nil if there are none. A key's increments
// are left in their places if the pipeline could tell that they had been moved.
func (h *Heat) independentIncrements(ruled *ruledKeys, cmds []redis.Cmder) []*increment {
	var increments []*increment
	for i, cmd := range cmds {
		if in := h.ruledIncrement(ruled, cmd); in != nil {
			if increments == nil {
				increments = make([]*increment, len(cmds))
			}
			increments[i] = in
		}
	}
	var (
		lanes   = map[*ruledKey]laneID{}
		tangled []*ruledKey
	)
	for i, in := range increments {
		if in != nil {
			if id, seen := lanes[in.key]; seen && id != in.lane() {
				tangled = append(tangled, in.key)
			}
			lanes[in.key] = in.lane()
			continue
		}
		args := cmds[i].Args()
		c := h.commands.lookup(args)
		if c.holds || c.script || c.wipes || c == unknownCommand {
			return nil
		}
		c.eachKey(args, func(name string, _ bool) {
			if key := (*ruled)[name]; key != nil {
				tangled = append(tangled, key)
			}
		})
	}
	for i, in := range increments {
		if in != nil && slices.Contains(tangled, in.key) {
			increments[i] = nil
		}
	}
	return increments
}

func (in *increment) lane() laneID { return laneID{in.field, in.inHash, in.typed, in.delta < 0} }
