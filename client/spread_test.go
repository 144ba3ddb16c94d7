package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/localserver"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func (a *app) awaitCopies(r rule.Rule, through redis.Cmdable) {
	a.t.Helper()
	eventually(a.t, "every copy is filled", func() bool {
		a.Exists(a.t.Context(), string(r.Key))
		return !slices.ContainsFunc(r.Copies, func(name []byte) bool { return through.Exists(a.t.Context(), string(name)).Val() == 0 })
	})
}

func TestCopiesSpreadReadsEvenly(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 4, 0)
	ctx, admin, a := t.Context(), plainCluster(t, servers), attach(t, plainCluster(t, servers), Options{})
	admin.Set(ctx, "hot", "old", 0)
	r := testrule.Copies("hot", long, 4)
	obey(t, admin, r, a)
	a.awaitCopies(r, admin)

	const reads = 2000
	got := calls("get", a.gets("hot", reads), servers...)
	if t.Log("reads by node:", got); slices.Max(got) > reads*35/100 || got[0]+got[1]+got[2]+got[3] != reads {
		t.Errorf("the nodes had %v reads", got)
	}

	a.Set(ctx, "hot", "new", 0)
	for range 50 {
		a.wantGet("hot", "new")
	}
	began := time.Now()
	for _, name := range r.Copies {
		eventually(t, "the copy is dropped", func() bool { return admin.Exists(ctx, string(name)).Val() == 0 })
	}
	if time.Since(began) > long/2 {
		t.Error("the copies only expired")
	}
}

func TestCopyExpiresNoLaterThanItsKeyOrTheBound(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a := attach(t, plain(s), Options{})
	for key, c := range map[string]struct{ ttl, stale, most time.Duration }{
		"brief": {10 * time.Second, long, 10 * time.Second}, "lasting": {0, 5 * time.Second, 5 * time.Second},
	} {
		s.Admin.Set(t.Context(), key, "value", c.ttl)
		r := testrule.Copies(key, c.stale, 2)
		obey(t, s.Admin, r, a)
		a.awaitCopies(r, s.Admin)
		own, original := s.Admin.PTTL(t.Context(), key).Val(), c.ttl > 0
		if ttl := s.Admin.PTTL(t.Context(), string(r.Copies[0])).Val(); ttl <= 0 || ttl > c.most || original && ttl > own {
			t.Errorf("%s: the copy has %s left, and the key %s", key, ttl, own)
		}
	}
}

func TestMissingCopyIsNotTakenForAnEmptyKey(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SADD hot member")
	ctx, a, r := t.Context(), attach(t, plain(s), Options{}), testrule.Copies("hot", long, 4)
	obey(t, s.Admin, r, a)
	for round := range 300 {
		s.Admin.Del(ctx, string(r.Copies[round%3]))
		if a.SCard(ctx, "hot").Val() != 1 || len(a.SMembers(ctx, "hot").Val()) != 1 || a.SIsMember(ctx, "hot", "other").Val() || !a.SIsMember(ctx, "hot", "member").Val() {
			t.Fatalf("round %d read an empty key", round)
		}
		s.Admin.Del(ctx, string(r.Copies[round%3]))
		members := redis.NewIntSliceCmd(ctx, "smismember", "hot", "member")
		if err := a.Process(ctx, members); err != nil || members.Val()[0] != 1 {
			t.Fatalf("round %d read %v", round, members)
		}
	}
	if refills := s.Info().Calls["restore"]; refills < 50 {
		t.Errorf("there were only %d refills", refills)
	}
}

func TestHookAddedAfterAttachIsNeverSkipped(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET hot value")
	a, r := attach(t, plain(s), Options{}), testrule.Copies("hot", long, 4)
	obey(t, s.Admin, r, a)
	a.awaitCopies(r, s.Admin)
	var seen atomic.Int64
	a.AddHook(delayed{"get", func() { seen.Add(1) }})
	a.awaitProblem("added after Attach")
	a.gets("hot", 100)()
	if accepts := a.status(s).Accepts; seen.Load() != 100 || slices.Contains(accepts, rule.Copies) {
		t.Errorf("the hook saw %d reads, and the application accepts %v", seen.Load(), accepts)
	}
}

func TestStuckCopyLeavesTheCallerTimeForTheOriginal(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 2, 0)
	admin := plainCluster(t, servers)
	a := attach(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].Addr}, ContextTimeoutEnabled: true}), Options{})
	admin.Set(t.Context(), "hot", "value", 0)
	r := testrule.Copies("hot", long, 2)
	obey(t, admin, r, a)
	a.awaitCopies(r, admin)

	stuck := servers[1-testrule.Primary("hot", 2)]
	_ = stuck.Process.Signal(syscall.SIGSTOP)
	for range 200 {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		value, err := a.Get(ctx, "hot").Result()
		if cancel(); value != "value" {
			t.Fatal(err)
		}
	}
	_ = stuck.Process.Signal(syscall.SIGCONT)
	eventually(t, "the copy is read again", func() bool { return calls("get", a.gets("hot", 40), stuck)[0] > 10 })
}

func TestReplicasAreReadWhileTheyKeepUp(t *testing.T) {
	t.Parallel()
	primary := testserver.Start(t)
	servers := []*testserver.Server{primary, primary.StartReplica(), primary.StartReplica()}
	primary.Do("SET hot old")
	a := attach(t, plain(primary), Options{})
	obey(t, primary.Admin, testrule.New(rule.ReplicaReads, "hot", time.Second), a)
	eventually(t, "both replicas share the reads", func() bool {
		got := calls("get", a.gets("hot", 200), servers...)
		return got[0] == 0 && min(got[1], got[2]) > 70
	})

	// It still answers reads and says that its link is up, but applies no write.
	servers[1].Do("CLIENT PAUSE 60000 WRITE")
	primary.Do("SET hot new")
	eventually(t, "only the other is read", func() bool { return calls("get", a.gets("hot", 100), servers...)[2] == 100 })
	servers[2].Stop()
	if got := calls("get", func() {
		for range 100 {
			a.wantGet("hot", "new")
		}
	}, primary); got[0] != 100 {
		t.Errorf("the primary had %d reads", got[0])
	}
}

func TestClusterReplicaIsReadWithoutChangingTheApplicationsRouting(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 1, 1)
	servers[0].Do("MSET {k}hot 1 {k}cold 1")
	a := attach(t, plainCluster(t, servers), Options{})
	obey(t, servers[0].Admin, testrule.New(rule.ReplicaReads, "{k}hot", time.Second), a)
	eventually(t, "the replica is read", func() bool { return calls("get", a.gets("{k}hot", 50), servers...)[1] == 50 })
	if got := calls("get", a.gets("{k}cold", 50), servers...); got[0] != 50 {
		t.Errorf("the other key's reads went to %v", got)
	}
}

func TestShedReadGetsTheLastValueOrTheFallbackOrAnError(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET hot value")
	ctx, r := t.Context(), limitRule("hot", 0.001)
	bare := attach(t, plain(s), Options{Accept: everyKind})
	helped := attach(t, plain(s), Options{Accept: everyKind, Fallback: func(_ context.Context, cmd redis.Cmder) error {
		cmd.(*redis.IntCmd).SetVal(-1)
		return nil
	}})
	obey(t, s.Admin, r, bare, helped)
	got := calls("get", func() {
		for range 20 {
			bare.wantGet("hot", "value")
			helped.wantGet("hot", "value")
		}
	}, s)
	limited, _ := errors.AsType[*LimitError](bare.StrLen(ctx, "hot").Err())
	if length, err := helped.StrLen(ctx, "hot").Result(); got[0] != 2 || limited == nil || limited.Key != "hot" || length != -1 || err != nil {
		t.Errorf("%d reads passed; the error is %v; the fallback gave %d, %v", got[0], limited, length, err)
	}
	for i := range 20 {
		if err := bare.Set(ctx, "hot", i, 0).Err(); err != nil || s.Do("GET hot") != strconv.Itoa(i) {
			t.Fatalf("a write was shed: %v", err)
		}
	}
}

func TestLimitIsForTheWholeFleetHoweverUnevenItsDemand(t *testing.T) {
	t.Parallel()
	const limit = 400
	s := testserver.Start(t)
	ctx, stop := context.WithCancel(t.Context())
	var (
		readers sync.WaitGroup
		wanted  atomic.Int64
	)
	defer readers.Wait()
	defer stop()
	r := limitRule("hot", limit)
	for _, perPause := range []int{0, 1, 5, 40} {
		a := attach(t, plain(s), Options{Accept: everyKind})
		obey(t, s.Admin, r, a)
		readers.Go(func() {
			for engine.Sleep(ctx, 5*time.Millisecond) {
				for range perPause {
					a.Get(ctx, "hot")
					wanted.Add(1)
				}
			}
		})
	}
	eventually(t, "the fleet holds the rate for two seconds", func() bool {
		began, before := time.Now(), wanted.Load()
		got := calls("get", func() { engine.Sleep(ctx, 2*time.Second) }, s)[0]
		rate := float64(got) / time.Since(began).Seconds()
		t.Logf("%.0f reads a second passed", rate)
		return rate > 0.85*limit && rate < 1.15*limit && wanted.Load()-before > 4*got
	})
}

func TestKeyThatHasGrownIsNeverDumped(t *testing.T) {
	t.Parallel()
	const limit = 100_000
	for name, c := range map[string]struct {
		acl          string
		create, grow []any
	}{
		"a string":         {"", []any{"SET", "hot", "v"}, []any{"SETRANGE", "hot", 30 * limit, "v"}},
		"without MEMORY":   {"-memory", []any{"SET", "hot", "v"}, []any{"SETRANGE", "hot", 30 * limit, "v"}},
		"one field of 600": {"", []any{"EVAL", "for i = 1, 600 do redis.call('HSET', KEYS[1], i, i) end", 1, "hot"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.Start(t, limitedUser(c.acl))
			ctx, a, r := t.Context(), attach(t, asLimitedUser(s), Options{MaxValueBytes: limit}), testrule.Copies("hot", long, 4)
			s.Admin.Do(ctx, c.create...)
			obey(t, s.Admin, r, a)
			a.awaitCopies(r, s.Admin)
			if c.grow == nil {
				c.grow = []any{"HSET", "hot", 300, strings.Repeat("v", 30*limit)}
			}
			check(t, s.Admin.Do(ctx, c.grow...).Err())
			dumps := calls("dump", func() {
				for _, name := range r.Copies {
					s.Admin.Del(ctx, string(name))
				}
				eventually(t, "it says that the key is too large", func() bool {
					check(t, a.Exists(ctx, "hot").Err())
					return strings.Contains(a.problemWith(r), "grown past 100kB")
				})
			}, s)[0]
			if dumps > 0 || a.follows(r) {
				t.Errorf("there were %d DUMPs, and the rule is followed: %v", dumps, a.follows(r))
			}
		})
	}
}

func TestRejectedAttachLeavesTheFirstAsItWas(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET hot value")
	rdb := plain(s)
	a, r := attach(t, rdb, Options{}), testrule.Copies("hot", long, 4)
	obey(t, s.Admin, r, a)
	for _, again := range []redis.UniversalClient{rdb, struct{ *redis.Client }{rdb}, rdb.WithTimeout(time.Second)} {
		_, err := Attach(again, Options{})
		wantError(t, err, "attached already")
	}
	a.heat.router.findNewChains()
	a.awaitCopies(r, s.Admin)
	if accepts := a.status(s).Accepts; !slices.Contains(accepts, rule.Copies) || !slices.Contains(accepts, rule.ReplicaReads) {
		t.Errorf("it accepts only %v", accepts)
	}
}

// announceElsewhere has the primary's INFO give a closed port for the replica, as it would a private address.
func announceElsewhere(t *testing.T, primary, replica *testserver.Server) (addr string) {
	addr = testserver.ClosedPort(t)
	_, port, _ := strings.Cut(addr, ":")
	replica.Do("CONFIG SET replica-announce-port %s", port)
	primary.Do("CLIENT KILL TYPE replica")
	eventually(t, "the replica is back", func() bool { return slices.Contains(primary.Info().Replicas, addr) && replica.Info().LinkUp })
	return addr
}

func TestUnreachableReplicaIsReportedAndTheRuleIsNotFollowed(t *testing.T) {
	t.Parallel()
	primary := testserver.Start(t)
	primary.Do("SET hot value")
	a, r := attach(t, plain(primary), Options{}), testrule.New(rule.ReplicaReads, "hot", time.Second)
	awaitProblem := func(text string) {
		t.Helper()
		eventually(t, "it reports "+text, func() bool { return strings.Contains(a.problemWith(r), text) && !a.follows(r) })
		a.wantGet("hot", "value")
	}
	obey(t, primary.Admin, r, a)
	awaitProblem("has no replica")
	replica := primary.StartReplica()
	eventually(t, "it is followed", func() bool { return a.follows(r) })
	awaitProblem("cannot reach the replica at " + announceElsewhere(t, primary, replica))
}

func TestReplicaIsReadAtTheAddressThatTheApplicationKnows(t *testing.T) {
	t.Parallel()
	primary := testserver.Start(t)
	primary.Do("SET hot value")
	replica := primary.StartReplica()
	private := announceElsewhere(t, primary, replica)
	sentinel := testserver.StartWith(t, localserver.Options{
		Sentinel: true, Config: []string{fmt.Sprintf("sentinel monitor shop 127.0.0.1 %d 1", primary.Port)},
	})
	slots := func(context.Context) ([]redis.ClusterSlot, error) {
		return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: primary.Addr}, {Addr: replica.Addr}}}}, nil
	}
	failover := &redis.FailoverOptions{
		MasterName: "shop", SentinelAddrs: []string{sentinel.Addr},
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, strings.Replace(addr, private, replica.Addr, 1))
		},
	}
	for _, a := range []*app{
		attach(t, redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: slots}), Options{}),
		attach(t, redis.NewFailoverClient(failover), Options{Sentinel: failover}),
	} {
		obey(t, primary.Admin, testrule.New(rule.ReplicaReads, "hot", time.Second), a)
		eventually(t, "the replica is read", func() bool { return calls("get", a.gets("hot", 10), replica)[0] == 10 })
	}
}
