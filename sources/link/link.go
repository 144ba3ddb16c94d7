// Package link is keyheat's way to one node. It accounts for everything sent
// there: the cost, the commands to leave out of the node's figures, and what
// the node refuses. A link belongs to one goroutine.
package link

import (
	"context"
	"errors"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/keyspec"
	"github.com/keyheat/keyheat/internal/redis/target"
)

// Own is keyheat's part in a node's cumulative counters.
type Own struct {
	Commands, Hits, Misses int64
	NetIn, NetOut, Dials   int64
	// Calls counts by a command's first word in lower case, and Errors by a refusal's.
	Calls, Errors map[string]int64
}

const maxErrorCodes = 64

// Link is the way to one node.
type Link struct {
	Addr     string
	Target   *target.Target
	Budget   *Budget
	Commands keyspec.Table
	// Session changes with each new connection, which starts in database 0.
	Session int
	// CPU is the node's latest load, from 0 to 1. Waking an idle server costs more.
	CPU float64

	client  *redis.Client
	own     Own
	state   state
	denials map[Feature]denial
	// go-redis dials on a goroutine of its own.
	sent, received, dials, unpaidDials atomic.Int64
}

// New returns a link that connects when it is first used, and tells dialled each time that it does.
func New(t *target.Target, addr string, budget float64, dialled func(net.Conn)) *Link {
	l := &Link{Addr: addr, Target: t, Budget: newBudget(budget, time.Now()), denials: map[Feature]denial{}}
	l.own.Calls, l.own.Errors = map[string]int64{}, map[string]int64{}
	options := t.ClientOptions(addr, t.Login)
	options.Dialer = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := l.Dial(ctx)
		if err == nil {
			dialled(conn)
		}
		return conn, err
	}
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		l.Session++
		// The name is a courtesy to whoever reads CLIENT LIST.
		_ = conn.ClientSetName(ctx, "keyheat").Err()
		return nil
	}
	l.client = redis.NewClient(options)
	return l
}

// Close ends the link, and any command in flight. Any goroutine may call it.
func (l *Link) Close() { _ = l.client.Close() }

// Dial opens a connection whose bytes count as keyheat's own.
func (l *Link) Dial(ctx context.Context) (net.Conn, error) {
	conn, err := l.Target.Dial(ctx, l.Addr)
	if err != nil {
		return nil, err
	}
	l.dials.Add(1)
	l.unpaidDials.Add(1)
	return &meteredConn{conn, l}, nil
}

// Do sends the commands in one round trip. Its error is for a node that did
// not answer; a refusal is in the command that was refused.
func (l *Link) Do(ctx context.Context, cmds ...redis.Cmder) error {
	if len(cmds) == 0 {
		return nil
	}
	before := l.received.Load()
	pipe := l.client.Pipeline()
	for _, cmd := range cmds {
		_ = pipe.Process(ctx, cmd) // only queues
	}
	_, err := pipe.Exec(ctx)
	if _, refused := target.Refusal(err); err != nil && !refused && !errors.Is(err, redis.Nil) {
		return err
	}
	ran := 0
	for _, cmd := range cmds {
		if words, refused := target.Refusal(cmd.Err()); !refused {
			ran++
			l.CountCall(cmd.Name())
		} else if code, _, _ := strings.Cut(words, " "); len(l.own.Errors) < maxErrorCodes {
			l.own.Errors[code]++
		}
	}
	l.ChargeExchange(ran, l.received.Load()-before)
	return nil
}

// ChargeExchange accounts for one round trip of keyheat's own commands.
func (l *Link) ChargeExchange(commands int, replyBytes int64) {
	l.own.Commands += int64(commands)
	cost := wakeCost(l.CPU) + time.Duration(commands)*commandCost + time.Duration(replyBytes)*replyByteCost
	cost += time.Duration(l.unpaidDials.Swap(0)) * dialCost(l.Target.TLS != nil)
	l.Budget.Charge(cost, time.Now())
}

// CountCall notes the name of a command that did not go through Do.
func (l *Link) CountCall(name string) { l.own.Calls[strings.ToLower(name)]++ }

// CountLookup notes a command that the server counts as a hit or a miss.
func (l *Link) CountLookup(hit bool) {
	if hit {
		l.own.Hits++
	} else {
		l.own.Misses++
	}
}

// Own returns keyheat's part in the node's counters so far.
func (l *Link) Own() Own {
	own := l.own
	own.NetIn, own.NetOut, own.Dials = l.sent.Load(), l.received.Load(), l.dials.Load()
	own.Calls, own.Errors = maps.Clone(own.Calls), maps.Clone(own.Errors)
	return own
}

// CommandInfo is the feature that LearnCommands needs.
var CommandInfo = Feature{"COMMAND", "keys of renamed and module commands are not seen", "+command"}

// LearnCommands asks the node about the commands that were met since the last call.
func (l *Link) LearnCommands(ctx context.Context) {
	names := l.Commands.Pending()
	if !l.Allowed(CommandInfo) {
		for _, name := range names {
			l.Commands.Learn(name, nil)
		}
		return
	}
	var cmds []redis.Cmder
	replies := make([]*redis.CommandsInfoCmd, len(names))
	for i, name := range names {
		replies[i] = redis.NewCommandsInfoCmd(ctx, "COMMAND", "INFO", name)
		cmds = append(cmds, replies[i])
	}
	if l.Do(ctx, cmds...) != nil {
		return
	}
	for i, reply := range replies {
		if l.Note(CommandInfo, reply.Err()) || target.Forbidden(reply.Err()) {
			l.Commands.Learn(names[i], reply.Val())
		}
	}
}

type meteredConn struct {
	net.Conn
	link *Link
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.link.received.Add(int64(n))
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.link.sent.Add(int64(n))
	return n, err
}
