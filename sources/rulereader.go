package sources

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	rulesInterval = time.Second
	// rulesShare is the most of the budget that reading rules takes. A long list then takes a while.
	rulesShare = 0.2
)

func rulesFeature(prefix rule.Prefix) link.Feature {
	return link.Feature{Command: "HGET or HSCAN", Effect: "the rules in force are not shown", ACL: "+hget +hscan ~" + prefix.Glob()}
}

var subscribersFeature = link.Feature{
	Command: "PUBSUB NUMSUB", Effect: "the applications that follow rules are not counted", ACL: "+pubsub|numsub",
}

// ruleReader follows the rule hashes that are on one node, and counts the node's subscribers.
type ruleReader struct {
	*targetWatcher
	link     *link.Link
	scans    map[ruleHash]*hashScan
	turn     int
	throttle link.Throttle
	// nextCount is when the subscribers are counted again.
	nextCount time.Time
}

type ruleHash struct {
	db  int
	key string
}

// hashScan is how far a rule hash has been read, and the revision that it had when the scan began.
type hashScan struct {
	revision string
	cursor   uint64
	running  bool
}

func (r *ruleReader) countSubscribers(ctx context.Context) {
	if time.Now().Before(r.nextCount) {
		return
	}
	r.nextCount = time.Now().Add(2 * rulesInterval)
	channel := r.options.Tap.Prefix.Control()
	cmd := redis.NewMapStringIntCmd(ctx, "PUBSUB", "NUMSUB", channel)
	knownToBeNone := r.link.FirstUseEvicts("pubsub|numsub") && r.link.Server.Channels == 0
	if knownToBeNone || r.link.Try(ctx, subscribersFeature, cmd) {
		count := cmd.Val()[channel]
		r.subscribers.set(r.link.Addr, int(count))
		r.model.SetSubscribers(r.link.Addr, snapshot.Number(count))
	}
}

// read looks at one database, and at the next one when it is next due.
func (r *ruleReader) read(ctx context.Context, server *info.Info) {
	l, now, prefix := r.link, time.Now(), r.options.Tap.Prefix
	databases := slices.DeleteFunc(slices.Clone(server.Databases), func(db int) bool { return r.target.DB >= 0 && db != r.target.DB })
	if server.IsReplica || len(databases) == 0 || !r.throttle.Due(l.Budget, now) || !l.Allowed(rulesFeature(prefix)) {
		return
	}
	// The rule hashes all hold the same, so one on each node is enough.
	number := 0
	for number < rule.HashCount && r.topology.PrimaryOf(prefix.Hash(number)) != l.Addr {
		number++
	}
	if number == rule.HashCount {
		return
	}
	r.turn++
	db, unfinished := databases[r.turn%len(databases)], false
	r.throttle.Run(l.Budget, now, rulesShare, 0, func() {
		if l.UseDatabase(ctx, server, db) {
			unfinished = r.readHashes(ctx, db, prefix.HashOf(rule.Cache, number), prefix.HashOf(rule.Kept, number))
		}
	})
	if !unfinished {
		r.throttle.Postpone(time.Now().Add(rulesInterval/time.Duration(len(databases)) - clock.Tick/2))
	}
	if server.Clock > 0 {
		r.activeRules.setClockOffset(time.UnixMicro(server.Clock).Sub(now))
	}
}

// readHashes reads a page of each hash that has changed, and reports whether there is more to read.
func (r *ruleReader) readHashes(ctx context.Context, db int, keys ...string) (unfinished bool) {
	l, feature := r.link, rulesFeature(r.options.Tap.Prefix)
	if l.FirstUseEvicts("hget") && r.areMissing(ctx, keys) {
		return false
	}
	var (
		revisions []*redis.StringCmd
		cmds      []redis.Cmder
	)
	for _, key := range keys {
		cmd := redis.NewStringCmd(ctx, "HGET", key, rule.RevField)
		revisions = append(revisions, cmd)
		cmds = append(cmds, cmd)
	}
	if l.Do(ctx, cmds...) != nil {
		return false
	}
	for i, key := range keys {
		hash := ruleHash{db, key}
		revision, err := revisions[i].Result()
		if errors.Is(err, redis.Nil) {
			l.CountLookup(false)
			l.Record(feature, nil)
			delete(r.scans, hash)
		} else if l.Record(feature, err) {
			l.CountLookup(true)
			unfinished = r.readPage(ctx, hash, revision) || unfinished
		}
	}
	return unfinished
}

// areMissing reports whether none of the keys exists. It uses TYPE, which probes need anyway.
func (r *ruleReader) areMissing(ctx context.Context, keys []string) bool {
	var requests []link.Request
	missing := 0
	for _, key := range keys {
		requests = append(requests, r.link.ExistsRequest(ctx, key, func(exists bool) {
			if !exists {
				missing++
			}
		}))
	}
	r.link.Pipeline(ctx, requests)
	return missing == len(keys)
}

func (r *ruleReader) readPage(ctx context.Context, hash ruleHash, revision string) (unfinished bool) {
	scan := r.scans[hash]
	if scan == nil || !scan.running && scan.revision != revision {
		scan = &hashScan{revision: revision, running: true}
		r.scans[hash] = scan
	}
	page := redis.NewScanCmd(ctx, nil, "HSCAN", hash.key, scan.cursor, "COUNT", 100)
	if !scan.running || !r.link.Try(ctx, rulesFeature(r.options.Tap.Prefix), page) {
		return false
	}
	r.link.CountLookup(true)
	fieldsAndValues, cursor := page.Val()
	r.activeRules.add(fieldsAndValues)
	scan.cursor = cursor
	scan.running = cursor != 0
	return scan.running
}
