package client

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// read is a command that rules apply to, on its way to an answer.
type read struct {
	cmd        redis.Cmder
	question   question
	rules      *keyRules
	began      instant
	generation uint64

	answered bool
	// A read that misses the cache either leads a flight to the server, or joins one.
	led, joined *flight
}

// ruledRead reports whether any rule applies to cmd.
func (h *Heat) ruledRead(ruled *ruledKeys, cmd redis.Cmder) (r read, applies bool) {
	args := cmd.Args()
	if len(args) < 2 {
		return r, false
	}
	name, isText := args[1].(string)
	key := (*ruled)[name]
	if key == nil || !isText {
		return r, false
	}
	c := h.commands.lookup(args)
	if !c.plainRead || c.soleKey == 0 && len(args) > 2 || !hasKnownReply(cmd) {
		return r, false
	}
	r = read{cmd: cmd, rules: key.rules.Load(), began: now(), generation: key.generation.Load()}
	r.question, applies = newQuestion(key, c, cmd)
	return r, applies
}

func (h *Heat) process(ctx context.Context, ruled *ruledKeys, cmd redis.Cmder, next redis.ProcessHook) error {
	r, applies := h.ruledRead(ruled, cmd)
	if !applies && h.mergeOne(ctx, ruled, cmd, next) {
		return cmd.Err()
	}
	if !applies || ctx.Err() != nil {
		return next(ctx, cmd)
	}
	if h.answerFromCache(&r) {
		return cmd.Err()
	}
	return h.serve(ctx, []redis.Cmder{cmd}, []*read{new(r)}, func(ctx context.Context, cmds []redis.Cmder) (err error) {
		for _, cmd := range cmds {
			err = next(ctx, cmd)
			if cmd.SetErr(err); !isReply(err) {
				break
			}
		}
		return err
	})
}

func (h *Heat) processPipeline(ctx context.Context, ruled *ruledKeys, cmds []redis.Cmder, next redis.ProcessPipelineHook) (err error) {
	left := h.mergePipeline(ctx, ruled, cmds, next)
	if len(left) > 0 {
		err = h.readPipeline(ctx, ruled, left, next)
	}
	if len(left) == len(cmds) {
		return err
	}
	return cmp.Or(firstError(cmds), err)
}

// firstError is what go-redis returns for a pipeline.
func firstError(cmds []redis.Cmder) error {
	for _, cmd := range cmds {
		if cmd.Err() != nil {
			return cmd.Err()
		}
	}
	return nil
}

func (h *Heat) readPipeline(ctx context.Context, ruled *ruledKeys, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
	var reads []*read
	for i, cmd := range cmds {
		if r, applies := h.ruledRead(ruled, cmd); applies {
			if reads == nil {
				reads = make([]*read, len(cmds))
			}
			reads[i] = new(r)
		}
	}
	if reads == nil || ctx.Err() != nil {
		return next(ctx, cmds)
	}
	// A read keeps its place in the pipeline if the pipeline writes its key.
	var written []*ruledKey
	for _, cmd := range cmds {
		c := h.commands.lookup(cmd.Args())
		if c.holds {
			return next(ctx, cmds)
		}
		ruled.eachWritten(c, cmd.Args(), func(key *ruledKey) {
			if !slices.Contains(written, key) {
				written = append(written, key)
			}
		})
	}
	for i, r := range reads {
		if r != nil && slices.Contains(written, r.question.key) {
			reads[i] = nil
		} else if r != nil {
			r.answered = h.answerFromCache(r)
		}
	}
	return h.serve(ctx, cmds, reads, next)
}

// serve gets every command an answer. reads is parallel to cmds, and nil where no rule applies.
func (h *Heat) serve(ctx context.Context, cmds []redis.Cmder, reads []*read, send redis.ProcessPipelineHook) error {
	ruled := slices.DeleteFunc(slices.Clone(reads), func(r *read) bool { return r == nil || r.answered })
	var detouring []*read
	worthWaiting := waitForCommand
	if len(cmds) > 1 {
		worthWaiting = waitForPipeline
	}
	for _, r := range ruled {
		if r.answered = h.shed(ctx, r); !r.answered && !h.board(r, worthWaiting) {
			detouring = append(detouring, r)
		} else if r.led != nil && h.readsReplicas {
			h.fillFromPrimary(ctx, r)
		}
	}
	h.takeDetours(ctx, detouring)
	err := h.sendUnanswered(ctx, cmds, reads, send)
	err = cmp.Or(err, awaitFlights(ctx, ruled, send))

	if first := firstError(cmds); first != nil {
		return first
	}
	if slices.ContainsFunc(ruled, func(r *read) bool { return r.led != nil && r.led.ttl.Err() != nil }) {
		return nil
	}
	return err
}

// awaitFlights sends those reads itself whose flights are late.
func awaitFlights(ctx context.Context, reads []*read, send redis.ProcessPipelineHook) error {
	var (
		late []*read
		wire []redis.Cmder
	)
	for _, r := range reads {
		if r.joined != nil && !r.awaitFlight(ctx) {
			late, wire = append(late, r), append(wire, r.cmd)
		}
	}
	if len(late) == 0 {
		return nil
	}
	err := send(ctx, wire)
	// On a slow server, the wait may have left too little time for any but the flight's reply.
	if !isReply(err) && !slices.ContainsFunc(late, func(r *read) bool { return !r.answerFromFlight() }) {
		return nil
	}
	return err
}

func (h *Heat) sendUnanswered(ctx context.Context, cmds []redis.Cmder, reads []*read, send redis.ProcessPipelineHook) (err error) {
	wire := make([]redis.Cmder, 0, len(cmds)+1)
	for i, r := range reads {
		switch {
		case r == nil || !r.answered && r.led == nil && r.joined == nil:
			wire = append(wire, cmds[i])
		case r.led != nil:
			wire = append(wire, cmds[i], r.led.ttl)
			// Even if a hook panics, those who joined must go on.
			defer h.land(r)
		}
	}
	if len(wire) > 0 {
		err = send(ctx, wire)
	}
	// Another hook's error may mean that nothing was sent.
	if _, fromServer := errors.AsType[redis.Error](err); err == nil || fromServer {
		for _, r := range reads {
			if r != nil && !r.answered && r.led == nil && r.joined == nil {
				h.remember(r)
			}
		}
	}
	return err
}

// isReply reports whether a command with that error has a value, or is known to have none.
func isReply(err error) bool { return err == nil || errors.Is(err, redis.Nil) }
