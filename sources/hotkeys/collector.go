// Package hotkeys reads a server's own list of its heaviest keys. Redis 8.6 and
// Valkey 9.2 each have a HOTKEYS command, and the two have only the name in common.
package hotkeys

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/sample"
)

// What a collection costs a server. docs/figures.md has the measurements.
const (
	commandPrice = 100 * time.Nanosecond
	sampledPrice = 450 * time.Nanosecond
	startPrice   = 200 * time.Microsecond
	getPrice     = 150 * time.Microsecond
)

const (
	shortest, longest = 2 * time.Millisecond, 180 * time.Millisecond
	// Beside a sample it only adds bytes and CPU. Alone it must find the keys.
	besideEvery, besideShare = 2 * time.Second, 0.15
	aloneEvery, aloneShare   = 2 * clock.Tick, 0.65
)

var feature = link.Feature{Command: "HOTKEYS", Effect: "keys' CPU and bytes are not measured", ACL: "+hotkeys"}

// Status is how the source is doing.
type Status struct {
	// Trouble is empty while it works.
	Trouble string
	// Absent is set if the server has no such command, and Partial if keys are seen in spite of the trouble.
	Absent, Partial bool
}

var (
	untried = Status{Trouble: "HOTKEYS has not been tried yet", Absent: true}
	absent  = Status{Trouble: "it has no HOTKEYS, which needs Redis 8.6 or Valkey 9.2", Absent: true}
)

// Collector reads one node's list. It belongs to the link's goroutine.
type Collector struct {
	link   *link.Link
	model  *model.Model
	status Status
	load   sample.Load
	alone  bool
	next   time.Time
	// told is when the time that the model has been told of ends.
	told time.Time

	own     running
	foreign *report
	places  places
}

// New returns a collector that waits for Observe.
func New(l *link.Link, m *model.Model) *Collector {
	return &Collector{link: l, model: m, status: untried, places: places{link: l}}
}

// Observe takes each poll of the node, and whether no sample sees its keys.
func (c *Collector) Observe(load sample.Load, alone bool) {
	if old := c.load.Server; old != nil && old.RunID != load.Server.RunID {
		c.status, c.next = untried, time.Time{}
	}
	if alone && !c.alone && time.Until(c.next) < 2*besideEvery {
		c.next = time.Time{}
	}
	c.load, c.alone = load, alone
}

// Status is as the latest attempt left it.
func (c *Collector) Status() Status {
	if limit, denied := c.link.Denied(feature); denied {
		return Status{Trouble: "HOTKEYS is refused; " + limit.Fix}
	}
	return c.status
}

// perSecond is the CPU that each second of a collection takes.
func (c *Collector) perSecond() float64 {
	return c.load.CommandsPerSec * (commandPrice + sampledPrice/ownRatio).Seconds()
}

func (c *Collector) pace(now time.Time) (every time.Duration, allowance float64) {
	every, share := besideEvery, besideShare
	if c.alone {
		every, share = aloneEvery, aloneShare
	}
	return time.Duration(float64(every) / c.load.Attention), share * c.load.Attention * c.link.Budget.Allowance(now)
}

// Plan says when, before the next poll, to call Begin, and how long after that End.
func (c *Collector) Plan(poll time.Time) (start time.Time, length time.Duration, due bool) {
	now := time.Now()
	every, allowance := c.pace(now)
	// Even an idle node is tried once, to learn whether it has the command.
	idle := c.load.OpsPerSec < 0.5 && c.status.Trouble == ""
	if c.status == absent || idle || now.Before(c.next) || allowance == 0 || !c.link.Allowed(feature) {
		return now, 0, false
	}
	const overhead = time.Millisecond
	affordable := (allowance*every.Seconds() - overhead.Seconds()) / max(c.perSecond(), 1e-9)
	room := max(poll.Sub(now)-4*c.load.Latency-10*time.Millisecond, shortest)
	length = max(min(time.Duration(min(affordable, 1)*float64(time.Second)), longest, room), shortest)
	if c.status == untried {
		return now, length, true
	}
	// An uneven start keeps periodic traffic from always, or never, meeting a collection.
	return now.Add(rand.N(room - length + 1)), length, true
}

// Begin reads what the server has, and reports whether it then started a collection.
func (c *Collector) Begin(ctx context.Context) (started bool) {
	c.own = running{spent: c.link.Budget.Spent(), asked: time.Now(), startMs: c.own.startMs}
	entries, answered := c.get(ctx)
	switch {
	case !answered:
	case entries == nil || len(entries) > 0 && isRedisReport(entries[0]):
		started = c.beginRedis(ctx, parseReport(entries))
	default:
		c.readValkey(ctx, entries)
	}
	if !started {
		c.rest()
	}
	return started
}

// get returns nil for Redis's null, and an empty list for Valkey's.
func (c *Collector) get(ctx context.Context) (entries []any, answered bool) {
	cmd := redis.NewCmd(ctx, "HOTKEYS", "GET")
	if c.link.Do(ctx, cmd) != nil {
		return nil, false
	}
	if words, _ := target.Refusal(cmd.Err()); strings.Contains(words, "unknown command") {
		c.status = absent
		return nil, false
	}
	if errors.Is(cmd.Err(), redis.Nil) {
		return nil, c.link.Note(feature, nil)
	}
	c.link.Budget.Charge(getPrice, time.Now())
	return append([]any{}, link.List(cmd.Val())...), c.link.Note(feature, cmd.Err())
}

// rest waits for the usual time, or for as long as the last attempt's cost demands.
func (c *Collector) rest() {
	now := time.Now()
	every, allowance := c.pace(now)
	cost := (c.link.Budget.Spent() - c.own.spent).Seconds()
	repaid := time.Duration(min(cost/max(allowance, 1e-9), 10) * float64(time.Second))
	if !c.alone {
		// Its four round trips must leave most of a slow link to the bursts.
		every = max(every, 40*c.load.Latency)
	}
	c.next = c.own.asked.Add(max(every, repaid) - clock.Tick + rand.N(clock.Tick/2))
}

// tell passes a collection on. It stands for the time since the one before.
func (c *Collector) tell(collection model.HotkeysReport) {
	const longestGap = 10 * time.Second
	now := time.Now()
	collection.End, collection.Length = now, now.Sub(c.told)
	if collection.Length > longestGap {
		collection.Length = aloneEvery
	}
	c.told = now
	if db := c.link.Target.DB; db != target.AllDatabases {
		collection.Keys = slices.DeleteFunc(collection.Keys, func(k model.HotkeysEntry) bool { return k.DB != db })
	}
	c.model.AddHotkeysReport(c.link.Addr, collection)
}
