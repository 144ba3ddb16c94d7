package actions

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
)

const (
	// never is no expiry as a number that sorts last, and that Lua holds exactly.
	never = 1 << 52
	// expirySlackMs is how far an expiry that was read outside a script may be off.
	expirySlackMs = 20
)

func order(expiryMs int64) int64 {
	if expiryMs == journal.NoExpiry {
		return never
	}
	return expiryMs
}

// expiryScript sets an expiry if the present one is within a range, and never
// to a time that would delete the key. It returns what it did and what it found.
// Redis 6.2 has no PEXPIRETIME, and a clock that moves during a script.
const expiryScript = `
local never, to, low, high = 2 ^ 52, tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local function clock()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
local now, left
repeat now, left = clock(), redis.call('PTTL', KEYS[1]) until clock() == now
local found = left < 0 and never or now + left
if left == -2 then return {3, 0} end
if found == to then return {1, found} end
if found < low or found > high then return {2, found} end
if to < now + 250 then return {4, found} end
if to == never then redis.call('PERSIST', KEYS[1]) else redis.call('PEXPIREAT', KEYS[1], ARGV[1]) end
return {0, found}`

// What the script did.
const (
	expirySet = iota
	expiryAlreadySo
	expiryForeign
	expiryKeyMissing
	expiryPassed
)

// acceptable is the expiries that the change may replace. An undo needs the very
// one that keyheat set. A new change needs only to go the way that the plan said,
// as a key that is written all the time has a new expiry each time.
func (r *run) acceptable(e journal.Expiry) (low, high int64) {
	from, to := order(e.FromMs), order(e.ToMs)
	switch {
	case r.change.Undoes != "" || from == never:
		return from, from
	case r.Request.Action == Finish:
		return from - expirySlackMs, from + expirySlackMs
	case from < to:
		return 0, to - 1
	}
	return to + 1, never - 1
}

func (r *run) setExpiries(ctx context.Context) error {
	byNode := map[*node][]journal.Expiry{}
	for _, e := range r.change.Expiries {
		n := r.site.primaryOf(ctx, string(e.Key))
		byNode[n] = append(byNode[n], e)
	}
	var (
		skipped []string
		done    int
	)
	for n, expiries := range byNode {
		for batch := range slices.Chunk(expiries, keysAtOnce) {
			reasons, err := r.setExpiriesOn(ctx, n, batch)
			if err != nil {
				return err
			}
			skipped, done = append(skipped, reasons...), done+len(batch)
			r.progress("setting TTLs", done, len(r.change.Expiries))
		}
	}
	if len(skipped) > 0 && !r.wrote && len(r.change.Revisions) == 0 {
		return fmt.Errorf("%s", some(skipped))
	} else if len(skipped) > 0 {
		r.note("Left as it is: %s.", some(skipped))
	}
	return nil
}

func (r *run) setExpiriesOn(ctx context.Context, n *node, expiries []journal.Expiry) (skipped []string, err error) {
	if n.err != nil {
		return nil, n.err
	}
	cmds := make([]redis.Cmder, len(expiries))
	for i, e := range expiries {
		low, high := r.acceptable(e)
		cmds[i] = redis.NewIntSliceCmd(ctx, "EVAL", expiryScript, 1, e.Key, order(e.ToMs), low, high)
	}
	err = r.sent(n.require(ctx, cmds...))
	for i, e := range expiries {
		reply := cmds[i].(*redis.IntSliceCmd).Val()
		if len(reply) != 2 {
			continue
		}
		switch name := brief(string(e.Key)); reply[0] {
		case expirySet:
			if e.FromMs = reply[1]; e.FromMs == never {
				e.FromMs = journal.NoExpiry
			}
			r.wrote, r.replaced = true, append(r.replaced, e)
		case expiryAlreadySo:
			r.wrote = true
		case expiryForeign:
			skipped = append(skipped, name+" has had its expiry set by the application")
		case expiryKeyMissing:
			skipped = append(skipped, name+" has gone")
		case expiryPassed:
			skipped = append(skipped, name+" would be deleted by that expiry")
		}
	}
	return skipped, err
}
