package client

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/info"
)

// meter is the hook that counts commands and notices writes. It sits on the
// client of one server: a cluster client's own hooks never see a Watch, and do
// not know where a command went.
type meter struct {
	heat   *Heat
	client redis.Cmdable
	addr   string
	db     int
	// salt keeps one key's counts on two servers apart.
	salt uint64

	runID atomic.Pointer[string]
	// dialled is set by each new connection, which may lead to another server.
	dialled atomic.Bool
	// askAgain belongs to the reporter.
	askAgain instant
}

func (h *Heat) newMeter(client redis.Cmdable, options *redis.Options) *meter {
	m := &meter{heat: h, client: client, addr: options.Addr, db: options.DB, salt: rand.Uint64()}
	m.runID.Store(new(""))
	m.dialled.Store(true)
	return m
}

func (m *meter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		m.dialled.Store(true)
		return next(ctx, network, addr)
	}
}

func (m *meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	c := m.newChain()
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		c.saw(cmd, err)
		return err
	}
}

func (m *meter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	c := m.newChain()
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			c.saw(cmd, cmd.Err())
		}
		return err
	}
}

// meterChain is the meter in one chain of hooks. A Conn has chains of its own,
// and may choose another database.
type meterChain struct {
	*meter
	selected atomic.Int64
}

func (m *meter) newChain() *meterChain {
	c := &meterChain{meter: m}
	c.selected.Store(int64(m.db))
	return c
}

func (c *meterChain) saw(cmd redis.Cmder, err error) {
	h, args := c.heat, cmd.Args()
	if err == nil && len(args) == 2 && stateChangeOf(args) == selects {
		db, _ := strconv.Atoi(text(args[1]))
		c.selected.Store(int64(db))
	}
	counting, ruled := h.counting.Load(), h.ruled.Load()
	if !counting && ruled == nil {
		return
	}
	command := h.commands.lookup(args)
	if ruled != nil {
		// Even a write that failed may have been applied.
		ruled.eachWritten(command, args, h.wrote)
	}
	if counting && !isRedirect(err) {
		h.tally.count(c.meter, int(c.selected.Load()), command, cmd, err)
	}
}

func isRedirect(err error) bool {
	if err == nil || err == redis.Nil { //nolint:errorlint // only a short cut
		return false
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked
}

// identify learns which server the meter counts for, since keyheat may know it
// by another address, or be watching another Redis altogether. It returns a
// channel that closes when the first answer is in, and otherwise nil.
func (m *meter) identify() (first chan struct{}) {
	const atMostEvery = 3 * time.Second
	if now() < m.askAgain || !m.dialled.Swap(false) {
		return nil
	}
	answered := make(chan struct{})
	if m.askAgain == 0 {
		first = answered
	}
	m.askAgain = now() + atMostEvery
	m.heat.spawn(func() {
		defer close(answered)
		// Without an answer, keyheat goes by the address.
		m.runID.Store(&info.Parse(m.client.Info(m.heat.ctx, "server").Val()).RunID)
	})
	return first
}
