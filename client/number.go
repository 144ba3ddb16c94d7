package client

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// Counter is an integer key that an operator can split over several nodes while
// it is in use. Until then it is the plain key. All of the key's callers must use this type.
//
// No write is sent twice. After an error from the network or the context, it may or may not have been applied.
type Counter struct{ number number }

// Counter returns the counter at a key, which need not exist. It is cheap, and safe for concurrent use.
func (h *Heat) Counter(key string) Counter { return Counter{newNumber(h, key)} }

// Add returns when the server has acknowledged it. The delta may be negative.
// Under a merge rule, concurrent calls go out as one.
func (c Counter) Add(ctx context.Context, delta int64) error {
	addSum := engine.SumIncrements(func(ctx context.Context, sum int64) (int64, error) { return 0, c.number.add(ctx, sum) })
	if _, answered, err := c.number.merge(ctx, engine.Queue{Operation: "add", Negative: delta < 0}, delta, addSum); answered {
		return err
	}
	return c.number.add(ctx, delta)
}

// Value is the sum of the key and its parts. It has every Add that returned before it began.
func (c Counter) Value(ctx context.Context) (int64, error) { return c.number.Value(ctx) }

// number is what a Counter and a Stock have in common.
type number struct {
	split.Number
	heat *Heat
}

func newNumber(h *Heat, key string) number {
	return number{split.Number{Key: key, Run: h.scripts.run}, h}
}

// merge puts a write in one of the key's queues, if the key has a merge rule. Unless it is answered, the caller must send it by itself.
func (n number) merge(
	ctx context.Context, queue engine.Queue, amount int64, send engine.BatchSender,
) (result int64, answered bool, err error) {
	e := n.heat.engine
	key := e.Keys.Table()[n.Key]
	merger := e.Rules.MergerOf(key)
	if merger == nil || amount == 0 || amount == math.MinInt64 || ctx.Err() != nil {
		return 0, false, nil
	}
	write := &engine.Write{Amount: amount}
	merger.Join(ctx, key, queue, send, write)
	answered, err = write.Await(ctx)
	if !answered || err != nil {
		return 0, answered, err
	}
	return write.Result, true, nil
}

func (n number) add(ctx context.Context, delta int64) error {
	parts, wasSplit := n.heat.layouts.get(n.Key)
	if len(parts) > 0 {
		if added, err := n.AddToPart(ctx, parts[rand.N(len(parts))], delta); added || err != nil && !rediserr.WasNotApplied(err) {
			return err
		}
	}
	// Few keys are ever split, and one that is hot enough for it is soon found out.
	const oneIn = 32
	asks := wasSplit || rand.N(oneIn) == 0
	parts, err := n.Add(ctx, delta, asks)
	if err == nil && asks {
		n.heat.layouts.set(n.Key, parts)
	}
	return err
}
