package actions

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
)

const (
	// never stands for no expiry. It sorts after every real expiry, and Lua's numbers hold it exactly.
	never = 1 << 52
	// expirySlackMs is how far off an expiry may be if it was read outside a script.
	expirySlackMs = 20
)

// sortableExpiry maps journal.NoExpiry to never, so that expiries can be compared.
func sortableExpiry(expiryMs int64) int64 {
	if expiryMs == journal.NoExpiry {
		return never
	}
	return expiryMs
}

// expiryScript sets an expiry if the present one is within a range, and never to a time that would delete the key. It returns
// what it did and the expiry that it found. It derives that from TIME and PTTL because Redis 6.2 has no PEXPIRETIME,
// and does so in a loop because that version's clock moves during a script.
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

// These are the outcomes that expiryScript returns.
const (
	expirySet = iota
	expiryAlreadySet
	expiryOutOfRange
	expiryKeyMissing
	expiryPassed
)

// expiryApplier sets the expiries of a change.
type expiryApplier struct{ *attempt }

func (a expiryApplier) apply(ctx context.Context) error {
	byNode := map[*node][]journal.Expiry{}
	for _, e := range a.change.Expiries {
		n := a.conn.primaryOf(ctx, string(e.Key))
		byNode[n] = append(byNode[n], e)
	}
	var (
		skipped []string
		done    int
	)
	for n, expiries := range byNode {
		for batch := range slices.Chunk(expiries, batchSize) {
			reasons, err := a.setBatch(ctx, n, batch)
			if err != nil {
				return err
			}
			skipped = append(skipped, reasons...)
			done += len(batch)
			a.operator.reportProgress("setting TTLs", done, len(a.change.Expiries))
		}
	}
	if len(skipped) > 0 && !a.wrote && len(a.change.Revisions) == 0 {
		return errors.New(listText(skipped))
	} else if len(skipped) > 0 {
		a.addNote("Left as it is: %s.", listText(skipped))
	}
	return nil
}

// setBatch sets expiries on one node. It returns the reason for each one that the script skipped.
func (a expiryApplier) setBatch(ctx context.Context, n *node, expiries []journal.Expiry) (skipped []string, err error) {
	if n.err != nil {
		return nil, n.err
	}
	cmds := make([]redis.Cmder, len(expiries))
	for i, e := range expiries {
		low, high := a.replaceableRange(e)
		cmds[i] = redis.NewIntSliceCmd(ctx, "EVAL", expiryScript, 1, e.Key, sortableExpiry(e.ToMs), low, high)
	}
	err = a.trackWrite(n.doAll(ctx, cmds...))
	for i, e := range expiries {
		reply := cmds[i].(*redis.IntSliceCmd).Val()
		if len(reply) != 2 {
			continue
		}
		switch name := keyText(string(e.Key)); reply[0] {
		case expirySet:
			e.FromMs = reply[1]
			if e.FromMs == never {
				e.FromMs = journal.NoExpiry
			}
			a.wrote = true
			a.replacedExpiries = append(a.replacedExpiries, e)
		case expiryAlreadySet:
			a.wrote = true
		case expiryOutOfRange:
			skipped = append(skipped, name+" has had its expiry set by the application")
		case expiryKeyMissing:
			skipped = append(skipped, name+" has gone")
		case expiryPassed:
			skipped = append(skipped, name+" would be deleted by that expiry")
		}
	}
	return skipped, err
}

// replaceableRange returns the range of expiries that the change may replace. An undo needs the exact expiry that keyheat set.
// A new change needs only to go in the direction that the plan said, since a key that is written all the time has a new expiry each time.
func (a expiryApplier) replaceableRange(e journal.Expiry) (low, high int64) {
	from, to := sortableExpiry(e.FromMs), sortableExpiry(e.ToMs)
	switch {
	case a.change.Undoes != "" || from == never:
		return from, from
	case a.finishing:
		return from - expirySlackMs, from + expirySlackMs
	case from < to:
		return 0, to - 1
	}
	return to + 1, never - 1
}
