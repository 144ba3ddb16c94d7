package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// LimitError is the error of a read that a limit has shed.
type LimitError struct {
	Key string
	// Rate is the reads a second that all processes together may make.
	Rate float64
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("keyheat: reads of %.200s are limited to %v a second", escape.Key(e.Key), e.Rate)
}

// read is a command that rules apply to, on its way to an answer.
type read struct {
	engine.Read
	cmd   redis.Cmder
	route engine.Route
}

// newRequest reports whether cmd, which is a plain read of the key, has arguments and a reply that the cache can hold exactly.
func newRequest(key *engine.Key, command *engine.Command, cmd redis.Cmder) (request engine.Request, ok bool) {
	args := cmd.Args()
	if command.KeyIndex == 0 && len(args) > 2 || !hasKnownReply(cmd) {
		return request, false
	}
	encoded := make([]byte, 0, 64)
	for _, arg := range args[2:] {
		switch arg := arg.(type) {
		case string:
			encoded = append(append(strconv.AppendInt(encoded, int64(len(arg)), 10), ':'), arg...)
		case []byte:
			encoded = append(append(strconv.AppendInt(encoded, int64(len(arg)), 10), ':'), arg...)
		case int:
			encoded = append(strconv.AppendInt(encoded, int64(arg), 10), ';')
		case int64:
			encoded = append(strconv.AppendInt(encoded, arg, 10), ';')
		case uint64:
			encoded = append(strconv.AppendUint(encoded, arg, 10), ';')
		case float64:
			encoded = append(strconv.AppendFloat(encoded, arg, 'f', -1, 64), ';')
		default:
			return request, false
		}
	}
	return engine.Request{Key: key, Command: command, Form: int(cmd.GetCmdType()), Args: string(encoded)}, true
}

// answer gives the command the engine's reply.
func (r *read) answer() {
	_ = r.Reply.(*reply).copyTo(r.cmd)
	r.route = engine.Answered
}

// reader sends go-redis's reads where the engine says.
type reader struct {
	engine   *engine.Engine
	fallback func(context.Context, redis.Cmder) error
	// readsReplicas is set for a cluster client that sends reads to replicas.
	readsReplicas bool
	shardOf       func(key string) string
}

// process serves one plain read of a key that has a rule.
func (rd *reader) process(ctx context.Context, key *engine.Key, command *engine.Command, cmd redis.Cmder, next redis.ProcessHook) error {
	request, ok := newRequest(key, command, cmd)
	if !ok {
		return next(ctx, cmd)
	}
	r := engine.NewRead(request)
	if rd.engine.Reads.AnswerFromCache(&r) {
		return r.Reply.(*reply).copyTo(cmd)
	}
	return rd.serve(ctx, []redis.Cmder{cmd}, []*read{{Read: r, cmd: cmd}}, oneByOne(next))
}

// oneByOne sends commands through the hooks for single commands, which are those that the caller's own would have met.
func oneByOne(next redis.ProcessHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		errs := make([]error, len(cmds))
		var sending sync.WaitGroup
		for i, cmd := range slices.Backward(cmds) {
			send := func() {
				errs[i] = next(ctx, cmd)
				cmd.SetErr(errs[i])
			}
			if i > 0 {
				sending.Go(send)
			} else {
				send()
			}
		}
		sending.Wait()
		return cmp.Or(errs...)
	}
}

// processPipeline serves a pipeline, which may have no read that a rule applies to.
func (rd *reader) processPipeline(ctx context.Context, keys engine.KeyTable, cmds []redis.Cmder, next redis.ProcessPipelineHook) error {
	if !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return rd.readsRuledKey(keys, cmd.Args()) }) {
		return next(ctx, cmds)
	}
	// A read keeps its place in the pipeline if the pipeline writes its key.
	var written []*engine.Key
	for _, cmd := range cmds {
		command := commandOf(rd.engine, cmd.Args())
		if command.Blocks {
			return next(ctx, cmds)
		}
		eachWrittenKey(keys, command, cmd.Args(), func(key *engine.Key) {
			if !slices.Contains(written, key) {
				written = append(written, key)
			}
		})
	}

	var (
		wire  = make([]redis.Cmder, 0, len(cmds))
		reads = make([]*read, 0, len(cmds))
		mgets []*splitMGet
	)
	for _, cmd := range cmds {
		m := rd.splitMGet(ctx, keys, cmd, written, engine.WaitForPipeline)
		if m == nil {
			wire = append(wire, cmd)
			reads = append(reads, rd.newPipelinedRead(keys, cmd, written))
			continue
		}
		mgets = append(mgets, m)
		if m.rest != nil {
			// It is not taken through the rules again, even if only one key is left in it.
			wire = append(wire, m.rest)
			reads = append(reads, nil)
		}
	}
	err := rd.serveWithMGets(ctx, mgets, next, func() error { return rd.serve(ctx, wire, reads, next) })
	return firstError(cmds, err)
}

func (rd *reader) readsRuledKey(keys engine.KeyTable, args []any) bool {
	if len(args) < 2 {
		return false
	}
	command := commandOf(rd.engine, args)
	if isMGetOfSeveral(command, args) {
		return slices.ContainsFunc(args[1:], func(arg any) bool { return keyOf(keys, arg) != nil })
	}
	return command.PlainRead && keyOf(keys, args[1]) != nil
}

// newPipelinedRead returns nil if no rule applies to the command. It answers a read that is in the cache.
func (rd *reader) newPipelinedRead(keys engine.KeyTable, cmd redis.Cmder, written []*engine.Key) *read {
	args := cmd.Args()
	if len(args) < 2 {
		return nil
	}
	key, command := keyOf(keys, args[1]), commandOf(rd.engine, args)
	if key == nil || !command.PlainRead || slices.Contains(written, key) {
		return nil
	}
	request, ok := newRequest(key, command, cmd)
	if !ok {
		return nil
	}
	r := &read{Read: engine.NewRead(request), cmd: cmd}
	if rd.engine.Reads.AnswerFromCache(&r.Read) {
		r.answer()
	}
	return r
}

// serve gets every command an answer. reads is parallel to cmds, and nil where no rule applies.
func (rd *reader) serve(ctx context.Context, cmds []redis.Cmder, reads []*read, send redis.ProcessPipelineHook) error {
	othersWait := engine.WaitForCommand
	if len(cmds) > 1 {
		othersWait = engine.WaitForPipeline
	}
	for _, r := range withRoute(reads, engine.Send) {
		r.route = rd.engine.Reads.Route(&r.Read, othersWait)
		switch {
		case r.route == engine.Answered:
			r.answer()
		case r.route == engine.Shed:
			r.cmd.SetErr(rd.shedError(ctx, r))
		case r.route == engine.Lead && rd.readsReplicas:
			rd.fillFromPrimary(ctx, r)
		}
	}
	rd.tryElsewhere(ctx, withRoute(reads, engine.Send))
	err := rd.sendUnanswered(ctx, cmds, reads, send)
	return firstError(cmds, cmp.Or(err, rd.awaitFills(ctx, withRoute(reads, engine.Joined), send)))
}

func withRoute(reads []*read, route engine.Route) (matching []*read) {
	for _, r := range reads {
		if r != nil && r.route == route {
			matching = append(matching, r)
		}
	}
	return matching
}

func (rd *reader) shedError(ctx context.Context, r *read) error {
	if rd.fallback != nil {
		return rd.fallback(ctx, r.cmd)
	}
	return &LimitError{r.Key.Name, r.LimitRate()}
}

// fillFromPrimary sends a leading read on the engine's own connection. If that fails, the read is left to the client.
func (rd *reader) fillFromPrimary(ctx context.Context, r *read) {
	r.setFields()
	clone := r.cmd.Clone()
	r.route = engine.Send
	if rd.engine.Reads.FillFromPrimary(ctx, &r.Read, func(ctx context.Context, primary *engine.AuxClient) (engine.Reply, error) {
		return resultOf(clone, primary.Process(ctx, clone))
	}) {
		_ = sharedReplyOf(clone).copyTo(r.cmd)
		r.route = engine.Answered
	}
}

func (r *read) setFields() {
	if r.Command.NamesFields {
		for _, arg := range r.cmd.Args()[2:] {
			r.Fields = append(r.Fields, text(arg))
		}
	}
}

// tryElsewhere offers the reads to copies and replicas, all keys at once.
func (rd *reader) tryElsewhere(ctx context.Context, reads []*read) {
	byKey := map[*engine.Key][]*read{}
	for _, r := range reads {
		if r.HasOtherLocations() {
			byKey[r.Key] = append(byKey[r.Key], r)
		}
	}
	var reading sync.WaitGroup
	for _, ofKey := range byKey {
		if len(byKey) == 1 {
			rd.tryKeyElsewhere(ctx, ofKey)
		} else {
			reading.Go(func() { rd.tryKeyElsewhere(ctx, ofKey) })
		}
	}
	reading.Wait()
}

func (rd *reader) tryKeyElsewhere(ctx context.Context, reads []*read) {
	rd.engine.Reads.TryElsewhere(ctx, engineReads(reads), func(ctx context.Context, pipe redis.Pipeliner, name string) ([]engine.Reply, error) {
		clones := make([]redis.Cmder, len(reads))
		for i, r := range reads {
			clones[i] = r.cmd.Clone()
			clones[i].Args()[1] = name
			_ = pipe.Process(ctx, clones[i]) // only queues
		}
		_, err := pipe.Exec(ctx)
		replies := make([]engine.Reply, len(clones))
		for i, clone := range clones {
			if isValueOrNil(clone.Err()) {
				replies[i] = sharedReplyOf(clone).measured()
			}
		}
		return replies, err
	})
	for _, r := range reads {
		if r.Reply != nil {
			r.answer()
		}
	}
}

func engineReads(reads []*read) []*engine.Read {
	inner := make([]*engine.Read, len(reads))
	for i, r := range reads {
		inner[i] = &r.Read
	}
	return inner
}

func (rd *reader) sendUnanswered(ctx context.Context, cmds []redis.Cmder, reads []*read, send redis.ProcessPipelineHook) error {
	wire := make([]redis.Cmder, 0, len(cmds))
	for i, r := range reads {
		if r == nil || r.route == engine.Send || r.route == engine.Lead {
			wire = append(wire, cmds[i])
		}
	}
	if len(wire) == 0 {
		return nil
	}
	leaders := withRoute(reads, engine.Lead)
	defer rd.beginFills(ctx, leaders, send)()
	err := send(ctx, wire)
	// Another hook's error may mean that nothing was sent.
	if rediserr.IsNoReply(err) && !slices.ContainsFunc(wire, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		return err
	}
	for _, r := range leaders {
		r.SetFillResult(resultOf(r.cmd, r.cmd.Err()))
	}
	for _, r := range withRoute(reads, engine.Send) {
		rd.engine.Reads.Remember(&r.Read, func() engine.Reply {
			reply, _ := resultOf(r.cmd, r.cmd.Err())
			return reply
		})
	}
	return err
}

// beginFills returns a function that gives up the fills which have no result. Even if a hook panics, those who joined must go on.
func (rd *reader) beginFills(ctx context.Context, leaders []*read, send redis.ProcessPipelineHook) (giveUp func()) {
	if len(leaders) > 0 {
		for _, r := range leaders {
			r.setFields()
		}
		rd.engine.Reads.CompleteFills(ctx, engineReads(leaders), func(ctx context.Context, cmds []redis.Cmder) {
			_ = send(ctx, cmds) // each command has its own error
		})
	}
	return func() {
		for _, r := range leaders {
			r.SetFillResult(nil, nil)
		}
	}
}

// awaitFills sends those reads itself whose fills are late.
func (rd *reader) awaitFills(ctx context.Context, reads []*read, send redis.ProcessPipelineHook) error {
	var (
		late []*read
		wire []redis.Cmder
	)
	for _, r := range reads {
		if rd.engine.Reads.Await(ctx, &r.Read) {
			r.answer()
		} else {
			late = append(late, r)
			wire = append(wire, r.cmd)
		}
	}
	if len(late) == 0 {
		return nil
	}
	err := send(ctx, wire)
	if isValueOrNil(err) {
		return err
	}
	// On a slow server, the wait may have left too little time for any but the fill's own reply.
	for _, r := range late {
		if !r.AnswerFromFill() {
			return err
		}
		r.answer()
	}
	return nil
}
