package client

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var eventually = testserver.Eventually

// long is a bound that no test outlasts, so a change that is seen was not seen by expiry.
const long = 30 * time.Second

// app is an attached client.
type app struct {
	redis.UniversalClient
	heat *Heat
	t    testing.TB

	mu       sync.Mutex
	problems []string
}

func attach(t testing.TB, rdb redis.UniversalClient, options Options) *app {
	t.Helper()
	a := &app{UniversalClient: rdb, t: t}
	options.OnError = func(err error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.problems = append(a.problems, err.Error())
	}
	var err error
	if a.heat, err = Attach(rdb, options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = a.heat.Close(), rdb.Close() })
	return a
}

func plain(s *testserver.Server) *redis.Client { return redis.NewClient(&redis.Options{Addr: s.Addr}) }

func plainCluster(t testing.TB, servers []*testserver.Server) *redis.ClusterClient {
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].Addr}})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// limitedUser has the server's configuration for a user that may do all but what the ACL rules take away.
func limitedUser(rules string) string { return "user app on >pw ~* &* +@all " + rules }

// noTracking denies CLIENT TRACKING. Redis 6.2 cannot deny one subcommand.
const noTracking = "-client"

func asLimitedUser(s *testserver.Server) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: s.Addr, Username: "app", Password: "pw"})
}

func (a *app) followed() []int64 {
	revs, _ := a.heat.engine.Rules.Status()
	return revs
}

func (a *app) follows(r rule.Rule) bool { return slices.Contains(a.followed(), r.Rev) }

// problemWith returns what the app reports to be wrong with a rule.
func (a *app) problemWith(r rule.Rule) string {
	_, problems := a.heat.engine.Rules.Status()
	for _, p := range problems {
		if p.Rev == r.Rev {
			return p.Text
		}
	}
	return ""
}

// forgetCached empties the cache, as a write of each key would.
func (a *app) forgetCached() {
	for _, key := range a.heat.engine.Keys.Table() {
		a.heat.engine.Writes.Note(key)
	}
}

// status asks the app for its tap line, as keyheat does.
func (a *app) status(s *testserver.Server) (line *tapline.Line) {
	a.t.Helper()
	eventually(a.t, "it answers a status poll", func() bool {
		answers, err := statuspoll.Run(a.t.Context(), s.Admin, rule.DefaultPrefix, 1)
		if err != nil || len(answers) != 1 {
			return false
		}
		line = answers[0]
		return true
	})
	return line
}

// obey publishes a rule, and waits until the apps follow it, or say why they cannot.
func obey(t testing.TB, through redis.Cmdable, r rule.Rule, apps ...*app) {
	t.Helper()
	testrule.Store(t, through, r)
	for _, a := range apps {
		eventually(t, "the rule is followed", func() bool {
			testrule.Announce(t, through, r)
			return a.follows(r) || a.problemWith(r) != ""
		})
	}
}

func (a *app) awaitProblem(text string) {
	a.t.Helper()
	eventually(a.t, "a problem with "+text+" is reported", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return strings.Contains(fmt.Sprint(a.problems), text)
	})
}

func (a *app) wantGet(key, want string) {
	a.t.Helper()
	if got, err := a.Get(a.t.Context(), key).Result(); got != want || err != nil {
		a.t.Fatalf("GET %q gave %q, %v; want %q", key, got, err, want)
	}
}

// calls returns how often each server runs a command while work does.
func calls(command string, work func(), servers ...*testserver.Server) (counts []int64) {
	for _, s := range servers {
		counts = append(counts, -s.Info().Calls[command])
	}
	work()
	for i, s := range servers {
		counts[i] += s.Info().Calls[command]
	}
	return counts
}

func (a *app) gets(key string, times int) func() {
	return func() {
		for range times {
			if err := a.Get(a.t.Context(), key).Err(); !isValueOrNil(err) {
				a.t.Fatal(err)
			}
		}
	}
}

// awaitCached waits out the subscription's start, which empties the cache.
func (a *app) awaitCached(key string, s *testserver.Server) {
	a.t.Helper()
	eventually(a.t, "it is subscribed", func() bool { return strings.Contains(s.Do("PUBSUB CHANNELS"), "control") })
	eventually(a.t, key+" is cached", func() bool { return calls("get", a.gets(key, 5), s)[0] == 0 })
}

func limitRule(key string, rate float64) rule.Rule {
	r := testrule.New(rule.Limit, key, 0)
	r.Rate = rate
	return r
}

var everyKind = []Kind{Cache, Copies, ReplicaReads, Limit, Merge}
