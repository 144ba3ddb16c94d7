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
	readRulesEvery = time.Second
	// rulesShare is the most of the budget that reading rules takes. A long list then takes a while.
	rulesShare = 0.2
)

var (
	rulesFeature     = link.Feature{Command: "HGET or HSCAN", Effect: "the rules in force are not shown", ACL: "+hget +hscan ~keyheat:*"}
	listenersFeature = link.Feature{Command: "PUBSUB NUMSUB", Effect: "the applications that follow rules are not counted", ACL: "+pubsub|numsub"}
)

// ruleReader follows the homes of rules that are on one node.
type ruleReader struct {
	*fleet
	link  *link.Link
	homes map[homeID]*homeScan
	turn  int
	pace  link.Pace
	// nextCount is when the listeners are counted again.
	nextCount time.Time
}

type homeID struct {
	db  int
	key string
}

// homeScan is how far a home has been read, at the revision that it had when the scan began.
type homeScan struct {
	rev      string
	cursor   uint64
	scanning bool
}

func (r *ruleReader) countListeners(ctx context.Context) {
	l, channel := r.link, r.options.Tap.Prefix.Control()
	if time.Now().Before(r.nextCount) || !l.Allowed(listenersFeature) {
		return
	}
	r.nextCount = time.Now().Add(2 * readRulesEvery)
	count := redis.NewMapStringIntCmd(ctx, "PUBSUB", "NUMSUB", channel)
	if l.Do(ctx, count) == nil && l.Note(listenersFeature, count.Err()) {
		r.model.SetSubscribers(l.Addr, snapshot.Number(count.Val()[channel]))
	}
}

// read looks at one database, and at the next when it is next due.
func (r *ruleReader) read(ctx context.Context, server *info.Info) {
	l, now := r.link, time.Now()
	databases := slices.DeleteFunc(slices.Clone(server.Databases), func(db int) bool { return r.target.DB >= 0 && db != r.target.DB })
	if server.IsReplica || len(databases) == 0 || !r.pace.Due(l.Budget) || !l.Allowed(rulesFeature) {
		return
	}
	// The homes hold the same, so one on each node is enough.
	prefix := r.options.Tap.Prefix
	number := slices.IndexFunc([]int{0, 1, 2}, func(number int) bool { return r.roster.PrimaryOf(prefix.Hash(number)) == l.Addr })
	if number < 0 {
		return
	}
	r.turn++
	db, more := databases[r.turn%len(databases)], false
	r.pace.Run(l.Budget, rulesShare, 0, func() {
		more = l.Enter(ctx, server, db) && r.readHomes(ctx, db, prefix.HashOf(rule.Cache, number), prefix.HashOf(rule.Kept, number))
	})
	if !more {
		r.pace.Rest(readRulesEvery/time.Duration(len(databases)) - clock.Tick/2)
	}
	if server.Clock > 0 {
		r.leases.setClock(time.UnixMicro(server.Clock).Sub(now))
	}
}

// readHomes reports whether there is more to read.
func (r *ruleReader) readHomes(ctx context.Context, db int, keys ...string) (more bool) {
	l := r.link
	var revs []redis.Cmder
	for _, key := range keys {
		revs = append(revs, redis.NewStringCmd(ctx, "HGET", key, rule.RevField))
	}
	if l.Do(ctx, revs...) != nil {
		return false
	}
	for i, key := range keys {
		id := homeID{db, key}
		rev, err := revs[i].(*redis.StringCmd).Result()
		if errors.Is(err, redis.Nil) {
			l.CountLookup(false)
			l.Note(rulesFeature, nil)
			delete(r.homes, id)
		} else if l.Note(rulesFeature, err) {
			l.CountLookup(true)
			more = r.scan(ctx, id, rev) || more
		}
	}
	return more
}

func (r *ruleReader) scan(ctx context.Context, id homeID, rev string) (more bool) {
	l, home := r.link, r.homes[id]
	if home == nil || !home.scanning && home.rev != rev {
		home = &homeScan{rev: rev, scanning: true}
		r.homes[id] = home
	}
	if !home.scanning {
		return false
	}
	page := redis.NewScanCmd(ctx, nil, "HSCAN", id.key, home.cursor, "COUNT", 100)
	if l.Do(ctx, page) != nil || !l.Note(rulesFeature, page.Err()) {
		return false
	}
	l.CountLookup(true)
	fields, cursor := page.Val()
	r.leases.read(fields)
	home.cursor, home.scanning = cursor, cursor != 0
	return home.scanning
}
