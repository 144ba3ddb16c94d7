package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// home is one of the hashes that hold rules, on a node that answers.
type home struct {
	number int
	key    string
	node   *node
}

// homes are in the same order for every operator, so the first decides between them.
func (d *draft) homes(ctx context.Context, kind rule.Kind) []home {
	return d.site.homes(ctx, d.operator.Prefix, kind)
}

func (s *site) homes(ctx context.Context, prefix rule.Prefix, kind rule.Kind) (homes []home) {
	var addrs []string
	for number := range rule.HashCount {
		addrs = append(addrs, s.roster.PrimaryOf(prefix.HashOf(kind, number)))
	}
	for number, n := range s.all(ctx, addrs) {
		if key := prefix.HashOf(kind, number); n.err == nil && !n.migrates(key) {
			homes = append(homes, home{number, key, n})
		}
	}
	return homes
}

var errHomeless = errors.New("none of the nodes that hold the rules answers")

// stored returns the newest revision of each rule's place that any home has.
func (d *draft) stored(ctx context.Context, rules ...*rule.Rule) (rule.Book, error) {
	book := rule.Book{}
	homes := d.homes(ctx, rules[0].Kind)
	if len(homes) == 0 {
		return nil, errHomeless
	}
	for _, h := range homes {
		for batch := range slices.Chunk(rules, keysAtOnce) {
			var cmds []redis.Cmder
			for _, r := range batch {
				cmds = append(cmds, redis.NewStringCmd(ctx, "HGET", h.key, r.Field()))
			}
			err := h.node.require(ctx, cmds...)
			if refused, ok := errors.AsType[refusal](err); ok && refused.forbids() {
				d.objectToPermission(refused)
				return book, nil
			} else if redis.HasErrorPrefix(cmds[0].Err(), "WRONGTYPE") {
				d.object(Refusal, "foreign-key", "Give keyheat and the applications another --prefix.", "%s is where rules go, but it is not a hash.", brief(h.key))
				return book, nil
			} else if err != nil {
				return nil, err
			}
			for _, cmd := range cmds {
				book.Read(cmd.(*redis.StringCmd).Val())
			}
		}
	}
	return book, nil
}

// storeScript takes the home's new revision and least expiry, then for each rule
// its field, the newest revision that may be replaced, and its text. It returns
// the positions of the rules that another operator has got ahead of.
const storeScript = `
local home, time = KEYS[1], redis.call('TIME')
local now, left = time[1] * 1000 + math.floor(time[2] / 1000), redis.call('PTTL', home)
local function read(text)
  local ok, rule = pcall(cjson.decode, text or '')
  if ok and type(rule) == 'table' and tonumber(rule.rev) and tonumber(rule.expires_at_ms) then return rule end
end
local fresh, beaten = {}, {}
for at = 3, #ARGV, 3 do
  local old, new = read(redis.call('HGET', home, ARGV[at])), read(ARGV[at + 2])
  if old and tonumber(old.rev) > tonumber(ARGV[at + 1]) and (old.rev ~= new.rev or old.change ~= new.change) then
    table.insert(beaten, at / 3 - 1)
  else
    table.insert(fresh, ARGV[at])
    table.insert(fresh, ARGV[at + 2])
  end
end
if #fresh == 0 then return beaten end
-- A server that is out of memory lets a script go on once it has deleted something.
redis.call('HDEL', home, 'rev')
redis.call('HSET', home, 'rev', ARGV[1], unpack(fresh))
local sample = redis.call('HRANDFIELD', home, #fresh + 20, 'WITHVALUES')
for at = 1, #sample, 2 do
  local old = read(sample[at + 1])
  if old and tonumber(old.expires_at_ms) < now then redis.call('HDEL', home, sample[at]) end
end
if left ~= -1 then
  redis.call('PEXPIREAT', home, string.format('%.0f', math.max(now + math.max(left, 1000), tonumber(ARGV[2]))))
end
return beaten`

// store returns the positions of the revisions that it did not store, since another operator's are newer.
func (h home) store(ctx context.Context, revisions []journal.Revision) (beaten []int64, err error) {
	var (
		rules   []any
		expires int64
	)
	for i := range revisions {
		r := &revisions[i].Rule
		rules, expires = append(rules, r.Field(), revisions[i].After, r.Encode()), max(expires, r.ExpiresMs)
	}
	homeRev := fmt.Sprint(revisions[0].Rule.Change, ":", h.node.now().UnixMicro())
	cmd := redis.NewIntSliceCmd(ctx, append([]any{"EVAL", storeScript, 1, h.key, homeRev, expires}, rules...)...)
	err = h.node.require(ctx, cmd)
	return cmd.Val(), err
}
