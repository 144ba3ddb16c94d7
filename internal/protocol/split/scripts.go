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

// NewScript works out the SHA1.
func NewScript(once bool, source string) *Script {
	return &Script{source, fmt.Sprintf("%x", sha1.Sum([]byte(source))), once}
}

// Lua's numbers are exact up to 2^53, so no amount in a split may pass MaxAmount.
const bounded = "local most = 2 ^ 52\n"

// On the original and its layout. Those for applications return the layout after their outcome.
//
// A script that fails is not rolled back. So one with two writes first tries the second to no effect, in case it is denied.
var (
	// AddToOriginal takes a delta and its opposite. Given the original alone, which is cheaper, it asks for the layout if the value is too large for a split key.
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

	readOriginal = NewScript(false, `
return {redis.call('GET', KEYS[1]) or '0', unpack(redis.call('HGETALL', KEYS[2]))}`)

	// The parts get their shares and are listed in one step, so no value is ever on its way.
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

	// Taking the part off the list in the same step is what makes a credit happen once.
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

// On one part. The first argument is its epoch.
var (
	// A third argument is the part's share, below which it must not go.
	addToPart = NewScript(true, bounded+readPart+`
if epoch ~= ARGV[1] or sealed or math.abs(delta + ARGV[2]) > most then return {'closed'} end
if ARGV[3] and ARGV[3] + delta + ARGV[2] < 0 then return {'short'} end
redis.call('HINCRBY', KEYS[1], 'delta', ARGV[2])
return {'ok'}`)

	// A second argument seals it. A part of another epoch has had no write in this one.
	readDelta = NewScript(false, readPart+`
if not epoch then return {'missing'} end
if epoch ~= ARGV[1] then return {'other', '0'} end
if ARGV[2] and not sealed then redis.call('HSET', KEYS[1], 'sealed', 1) end
return {'ok', delta}`)

	removeSealed = NewScript(false, readPart+`
if epoch == ARGV[1] and sealed then redis.call('UNLINK', KEYS[1]) end
return {'ok'}`)

	// It is for a part that no layout lists. With an epoch, it then makes the part anew. That
	// may come late, when another attempt has listed the part, so it spares even a sealed value.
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
	return slices.ContainsFunc([]*Script{AddToOriginal, takeFromOriginal, readOriginal, commit, credit, addToPart, readDelta, removeSealed, resetPart},
		func(s *Script) bool { return s.SHA == sha })
}
