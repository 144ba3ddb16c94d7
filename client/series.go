package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/split"
)

const maxSlices = 10_000

// A slice is made with its expiry, so none is left to live for ever.
var addToSlice = split.NewScript(true, `
redis.call('SET', KEYS[1], 0, 'NX', 'PX', ARGV[2])
redis.call('INCRBY', KEYS[1], ARGV[1])
return {'ok'}`)

// Series is a counter that is sliced by time, for rates and graphs. Each slice is a key, KEY:START with
// the start in Unix milliseconds by the server's clock, so the load moves from slot to slot, and old slices expire.
type Series struct {
	heat        *Heat
	key         string
	slice, keep time.Duration
}

// Series returns the series at a key. It keeps at most 10,000 slices, each of a millisecond or more.
func (h *Heat) Series(key string, slice, keep time.Duration) (Series, error) {
	if slice < time.Millisecond || slice%time.Millisecond != 0 || keep < slice || keep/slice > maxSlices {
		return Series{}, fmt.Errorf("keyheat: a series keeps 1 to %d slices of whole milliseconds, not %s in slices of %s",
			maxSlices, keep, slice)
	}
	return Series{h, key, slice, keep}, nil
}

// current is the start of the slice that is being counted.
func (s Series) current() (startMs int64) {
	nowMs := s.heat.engine.Clock.UnixMs(engine.Now())
	return nowMs - nowMs%s.slice.Milliseconds()
}

func (s Series) name(startMs int64) string { return fmt.Sprint(s.key, ":", startMs) }

// Add counts in the current slice. It is never sent twice.
func (s Series) Add(ctx context.Context, delta int64) error {
	_, err := s.heat.scripts.run(ctx, addToSlice, []string{s.name(s.current())}, delta, (s.slice + s.keep).Milliseconds())
	return err
}

// Last returns the counts of so many slices, oldest first. The last is the current one, which is not yet full.
func (s Series) Last(ctx context.Context, slices int) ([]int64, error) {
	if kept := int(s.keep / s.slice); slices < 1 || slices > kept {
		return nil, fmt.Errorf("keyheat: the series keeps %d slices, so %d cannot be read", kept, slices)
	}
	start, pipe, cmds := s.current(), s.heat.rdb.Pipeline(), make([]*redis.StringCmd, slices)
	for i := range cmds {
		cmds[i] = pipe.Get(ctx, s.name(start-int64(slices-1-i)*s.slice.Milliseconds()))
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	counts := make([]int64, slices)
	for i, cmd := range cmds {
		count, err := cmd.Int64()
		if err != nil && !errors.Is(err, redis.Nil) {
			return nil, fmt.Errorf("keyheat: a slice of %.80q: %w", s.key, err)
		}
		counts[i] = count
	}
	return counts, nil
}
