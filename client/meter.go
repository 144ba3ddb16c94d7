package client

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
)

// meter is the hook that counts commands and notices writes. It sits on the
// client of one server: a cluster client's own hooks never see a Watch, and do
// not know where a command went.
type meter struct {
	engine *engine.Engine
	node   *engine.Node
	// hasOwnCache is set if go-redis's client-side cache may answer a command, below the hooks.
	hasOwnCache bool
}

func newMeter(e *engine.Engine, client redis.Cmdable, options *redis.Options) *meter {
	hasOwnCache := options.ClientSideCacheConfig != nil || options.ClientSideCache != nil
	return &meter{engine: e, node: engine.NewNode(client, options), hasOwnCache: hasOwnCache}
}

func (m *meter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		m.node.NoteDial()
		return next(ctx, network, addr)
	}
}

func (m *meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	c := m.newChain()
	return func(ctx context.Context, cmd redis.Cmder) error {
		if m.hasOwnCache && m.engine.Counter.IsOn() {
			return c.processWithOwnCache(ctx, cmd, next)
		}
		err := next(ctx, cmd)
		c.record(cmd, err)
		return err
	}
}

func (m *meter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	c := m.newChain()
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			c.record(cmd, cmd.Err())
		}
		return err
	}
}

// meterChain is the meter in one chain of hooks. A Conn has chains of its own, and may choose another database.
type meterChain struct {
	*meter
	db atomic.Int64
}

func (m *meter) newChain() *meterChain {
	c := &meterChain{meter: m}
	c.db.Store(int64(m.node.DB))
	return c
}

// waitDetector notices whether a command has waited for anything. go-redis does not say when its cache has answered
// a command. But it asks for the context's Done before it takes a connection, and for a hit it has no reason to.
type waitDetector struct {
	context.Context
	waited atomic.Bool
}

func (d *waitDetector) Done() <-chan struct{} {
	d.waited.Store(true)
	return d.Context.Done()
}

func (c *meterChain) processWithOwnCache(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
	detector := &waitDetector{Context: ctx}
	err := next(detector, cmd)
	command := commandOf(c.engine, cmd.Args())
	if detector.waited.Load() || command.Write || !isValueOrNil(err) || !command.MayHaveKeys() || command.IsScript {
		c.record(cmd, err)
		return err
	}
	eachKey(command, cmd.Args(), func(key string, _ bool) { c.engine.Counter.CountLocal(c.node, int(c.db.Load()), key) })
	return err
}

// record takes a command that has gone to the server.
func (c *meterChain) record(cmd redis.Cmder, err error) {
	args := cmd.Args()
	if err == nil && len(args) == 2 && stateChangeOf(args) == selects {
		db, _ := strconv.Atoi(text(args[1]))
		c.db.Store(int64(db))
	}
	counting, keys := c.engine.Counter.IsOn(), c.engine.Keys.Table()
	if !counting && keys == nil {
		return
	}
	command := commandOf(c.engine, args)
	if keys != nil && (command.MayWrite || command.Flushes) {
		eachWrittenKey(keys, command, args, c.engine.Writes.Note)
	}
	if counting && (err == nil || !isRedirect(err)) {
		c.count(command, cmd, args, err)
	}
}

func (c *meterChain) count(command *engine.Command, cmd redis.Cmder, args []any, err error) {
	outcome := engine.Outcome{Missed: err != nil && errors.Is(err, redis.Nil)}
	if reply, isString := cmd.(*redis.StringCmd); isString {
		outcome.Bytes = len(reply.Val())
	}
	if command.KeyIndex > 0 && command.Write {
		outcome.Bytes += requestBytes(args)
	}
	shard, db := c.engine.Counter.Begin(c.node), int(c.db.Load())
	if shard == nil {
		return
	}
	if at := command.KeyIndex; at > 0 && at < len(args) {
		shard.CountKey(db, text(args[at]), command, command.Write, outcome)
	} else {
		eachKey(command, args, func(key string, write bool) { shard.CountKey(db, key, command, write, outcome) })
	}
	c.engine.Counter.End(shard)
}

func requestBytes(args []any) (bytes int) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			bytes += len(arg)
		case []byte:
			bytes += len(arg)
		}
	}
	return bytes
}

func isRedirect(err error) bool {
	if err == redis.Nil { //nolint:errorlint // only a short cut
		return false
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked
}
