package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

// ruleHashes is the set of hashes in Redis that store the rules. Each rule is stored in all of them.
type ruleHashes struct {
	conn   *clusterConn
	prefix rule.Prefix
}

// ruleHash is one of those hashes, on a node that answers.
type ruleHash struct {
	number int
	key    string
	node   *node
}

var errNoRuleHash = errors.New("none of the nodes that hold the rules answers")

// available returns the hashes for a kind of rule that can be used now. Their order is the same for every operator,
// so the first hash decides between two operators who change a rule at once.
func (r ruleHashes) available(ctx context.Context, kind rule.Kind) (hashes []ruleHash) {
	var addrs []string
	for number := range rule.HashCount {
		addrs = append(addrs, r.conn.topology.PrimaryOf(r.prefix.HashOf(kind, number)))
	}
	for number, n := range r.conn.nodesAt(ctx, addrs) {
		if key := r.prefix.HashOf(kind, number); n.err == nil && !n.isMigrating(key) {
			hashes = append(hashes, ruleHash{number, key, n})
		}
	}
	return hashes
}

// readAll reads every rule in one database or, for target.AllDatabases, in each database that holds a key.
// It leaves the last of them selected.
func (r ruleHashes) readAll(ctx context.Context, db int) (*rule.Book, error) {
	if err := r.conn.anyLiveNode(ctx).err; err != nil {
		return nil, err
	}
	hashes := r.available(ctx, rule.Cache)
	if len(hashes) == 0 {
		return nil, errNoRuleHash
	}
	databases := []int{db}
	if db < 0 {
		databases = nil
		for _, h := range hashes {
			databases = append(databases, h.node.info.Databases...)
		}
	}
	book := &rule.Book{}
	for _, db := range slices.Compact(slices.Sorted(slices.Values(databases))) {
		r.conn.selectDB(db)
		for _, h := range slices.Concat(r.available(ctx, rule.Cache), r.available(ctx, rule.Kept)) {
			fields := redis.NewMapStringStringCmd(ctx, "HGETALL", h.key)
			if err := h.node.doAll(ctx, fields); err != nil {
				return nil, err
			}
			for _, text := range fields.Val() {
				book.Read(text)
			}
		}
	}
	return book, nil
}

// countSubscribers counts the instances on the control channel, which they subscribe to on the hashes' nodes. live may be nil.
func (r ruleHashes) countSubscribers(ctx context.Context, live *snapshot.Snapshot) (count int, err error) {
	channel := r.prefix.Control()
	counted := map[*node]bool{}
	for _, h := range r.available(ctx, rule.Cache) {
		if counted[h.node] {
			continue
		}
		counted[h.node] = true
		reply := redis.NewMapStringIntCmd(ctx, "PUBSUB", "NUMSUB", channel)
		if err := h.node.doAll(ctx, reply); err != nil {
			return 0, err
		}
		count += int(reply.Val()[channel])
	}
	if live != nil {
		// The sources count on every node, so they know of any instance that subscribes elsewhere.
		count = max(count, int(live.Subscribers.Or(0)))
	}
	return count, nil
}

// readInto adds the hash's stored revision of each of the rules to the book.
func (h ruleHash) readInto(ctx context.Context, book *rule.Book, rules []*rule.Rule) error {
	for batch := range slices.Chunk(rules, batchSize) {
		var cmds []redis.Cmder
		for _, r := range batch {
			cmds = append(cmds, redis.NewStringCmd(ctx, "HGET", h.key, r.Field()))
		}
		if err := h.node.doAll(ctx, cmds...); err != nil {
			return err
		}
		for _, cmd := range cmds {
			book.Read(cmd.(*redis.StringCmd).Val())
		}
	}
	return nil
}

// storeScript takes the hash's new revision and its earliest allowed expiry. Then it takes, for each rule, its field, the newest
// revision that may be replaced, and its text. It returns the positions of the rules for which another operator's is newer.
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

// store writes the revisions to the hash. It returns the positions of those that it left out, because another operator's are newer.
func (h ruleHash) store(ctx context.Context, revisions []journal.Revision) (superseded []int64, err error) {
	var (
		rules   []any
		expires int64
	)
	for i := range revisions {
		r := &revisions[i].Rule
		rules = append(rules, r.Field(), revisions[i].After, r.Encode())
		expires = max(expires, r.ExpiresMs)
	}
	hashRev := fmt.Sprint(revisions[0].Rule.Change, ":", h.node.now().UnixMicro())
	cmd := redis.NewIntSliceCmd(ctx, append([]any{"EVAL", storeScript, 1, h.key, hashRev, expires}, rules...)...)
	err = h.node.doAll(ctx, cmd)
	return cmd.Val(), err
}
