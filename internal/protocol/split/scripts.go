package split

import (
	"crypto/sha1"
	"fmt"
	"slices"
)

// Script is one atomic step, in one slot. Each returns a list of strings.
type Script struct {
	Source, SHA string
	// Once is set if running it twice would count twice.
	Once bool
}

// NewScript returns a script with its SHA1 computed.
func NewScript(once bool, source string) *Script {
	return &Script{source, fmt.Sprintf("%x", sha1.Sum([]byte(source))), once}
}

// WorksWithoutLayout reports whether the script may be given the original alone. It then does what was asked, or else nothing.
func (s *Script) WorksWithoutLayout() bool { return s == AddToOriginal || s == takeFromOriginal }

// Lua's numbers are exact up to 2^53, so no amount in a split may pass MaxAmount.
const bounded = "local most = 2 ^ 52\n"

// serveInOrder goes through the amounts from ARGV[first] on, given how much is left.
const serveInOrder = `
local taken, served = 0, {}
for at = first, #ARGV do
  local fits = taken + ARGV[at] <= tonumber(left)
  if fits then taken = taken + ARGV[at] end
  served[#served + 1] = fits and '1' or '0'
end
local outcome = table.concat(served)`

// These scripts run on the original and its layout. Those that applications call return the layout after their outcome.
//
// A script that fails is not rolled back. So a script with two writes first makes a no-op of the second,
// in case an ACL denies it.
var (
	// AddToOriginal takes a delta and its negation. Given the original alone, which is cheaper,
	// it asks for the layout if the value is too large for a split key.
	AddToOriginal = NewScript(true, bounded+`
local layout = KEYS[2] and redis.call('HGETALL', KEYS[2])
if math.abs(redis.call('INCRBY', KEYS[1], ARGV[1])) <= most or layout and #layout == 0 then return {'ok', unpack(layout or {})} end
redis.call('INCRBY', KEYS[1], ARGV[2])
return layout and redis.error_reply('ERR increment or decrement would overflow a split key') or {'ask'}`)

	takeFromOriginal = NewScript(true, `
local left = redis.call('GET', KEYS[1]) or '0'
if not left:match('^-?%d+$') then return redis.error_reply('ERR value is not an integer or out of range') end
if tonumber(left) < tonumber(ARGV[1]) then return KEYS[2] and {'short', unpack(redis.call('HGETALL', KEYS[2]))} or {'ask'} end
redis.call('DECRBY', KEYS[1], ARGV[1])
return {'ok'}`)

	// takeInOrder takes amounts, and serves each that there is enough left for. Its outcome has a 1 or a 0 for each.
	takeInOrder = NewScript(true, `
local left = redis.call('GET', KEYS[1]) or '0'
if not left:match('^-?%d+$') then return redis.error_reply('ERR value is not an integer or out of range') end
local first = 1`+serveInOrder+`
local layout = outcome:find('0') and redis.call('HGETALL', KEYS[2]) or {}
if taken > 0 then redis.call('DECRBY', KEYS[1], string.format('%.0f', taken)) end
return {outcome, unpack(layout)}`)

	readOriginal = NewScript(false, `
return {redis.call('GET', KEYS[1]) or '0', unpack(redis.call('HGETALL', KEYS[2]))}`)

	// commit gives the parts their shares and lists them in one step, so no value is ever in transit.
	commit = NewScript(false, bounded+`
local count, value = #ARGV - 1, redis.call('GET', KEYS[1]) or '0'
if redis.call('EXISTS', KEYS[2]) == 1 then return redis.error_reply('ERR it has just been split by someone else') end
if redis.call('PTTL', KEYS[1]) >= 0 then return redis.error_reply('ERR it has been given an expiry') end
if not value:match('^-?%d+$') or math.abs(value) > most then return redis.error_reply('ERR it is no whole number within 2^52') end
local share, fields = math.max(math.floor(value / count), 0), {}
for at = 2, #ARGV do
  table.insert(fields, ARGV[at])
  table.insert(fields, string.format('%s:%.0f', ARGV[1], share))
end
redis.call('DECRBY', KEYS[1], 0)
redis.call('HSET', KEYS[2], unpack(fields))
redis.call('DECRBY', KEYS[1], string.format('%.0f', share * count))
return {'ok'}`)

	// credit adds a part's amount to the original. It removes the part from the layout in the same step, so it happens only once.
	credit = NewScript(false, `
if redis.call('HGET', KEYS[2], ARGV[1]) == ARGV[2] then
  redis.call('HDEL', KEYS[2], '')
  redis.call('INCRBY', KEYS[1], ARGV[3])
  redis.call('HDEL', KEYS[2], ARGV[1])
end
return {'ok'}`)
)

const readPart = `
local epoch, delta, sealed = unpack(redis.call('HMGET', KEYS[1], 'epoch', 'delta', 'sealed'))
`

// These scripts run on one part. The first argument is its epoch.
var (
	// addToPart takes a delta. If the part's share is given too, it refuses to take the part's amount below zero.
	addToPart = NewScript(true, bounded+readPart+`
if epoch ~= ARGV[1] or sealed or math.abs(delta + ARGV[2]) > most then return {'closed'} end
if ARGV[3] and ARGV[3] + delta + ARGV[2] < 0 then return {'short'} end
redis.call('HINCRBY', KEYS[1], 'delta', ARGV[2])
return {'ok'}`)

	// takeInOrderFromPart takes the part's share, and then amounts. A closed part serves none.
	takeInOrderFromPart = NewScript(true, bounded+readPart+`
local first, left = 3, 0
if epoch == ARGV[1] and not sealed then left = math.min(ARGV[2] + delta, most + delta) end`+serveInOrder+`
if taken > 0 then redis.call('HINCRBY', KEYS[1], 'delta', string.format('%.0f', -taken)) end
return {outcome}`)

	// readDelta also seals the part if given a second argument. A part of another epoch has had no write in this one.
	readDelta = NewScript(false, readPart+`
if not epoch then return {'missing'} end
if epoch ~= ARGV[1] then return {'other', '0'} end
if ARGV[2] and not sealed then redis.call('HSET', KEYS[1], 'sealed', 1) end
return {'ok', delta}`)

	removeSealed = NewScript(false, readPart+`
if epoch == ARGV[1] and sealed then redis.call('UNLINK', KEYS[1]) end
return {'ok'}`)

	// resetPart deletes a part that no layout lists. Given an epoch, it then creates the part anew. That call may arrive late,
	// after another attempt has listed the part, so it refuses to delete a part that has counted anything, even a sealed one.
	resetPart = NewScript(false, readPart+`
if epoch and delta ~= '0' and (ARGV[1] or not sealed) then
  return redis.error_reply('ERR a part that is not listed has counted ' .. delta .. ', as after a failover; see docs/splits.md')
end
redis.call('UNLINK', KEYS[1])
if ARGV[1] then redis.call('HSET', KEYS[1], 'epoch', ARGV[1], 'delta', 0) end
return {'ok'}`)
)

// IsScript reports whether a SHA1 is that of one of the protocol's steps. Applications
// outlive a release, so a script that is changed must leave its old SHA1 here.
func IsScript(sha string) bool {
	scripts := []*Script{
		AddToOriginal, takeFromOriginal, takeInOrder, readOriginal, commit, credit,
		addToPart, takeInOrderFromPart, readDelta, removeSealed, resetPart,
	}
	return slices.ContainsFunc(scripts, func(s *Script) bool { return s.SHA == sha })
}
