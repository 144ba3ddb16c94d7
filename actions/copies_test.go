package actions

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model/snapshot"
)

func TestCopiesOfAnyTypeAndNameLandOnOtherNodes(t *testing.T) {
	r := onCluster(t, 3, 0)
	ctx := t.Context()
	r.rdb.RPush(ctx, "{u1}:feed", 1, 2, 3)
	r.rdb.HSet(ctx, "user:{7}:card", "name", "x")
	r.rdb.ZAdd(ctx, "odd{}{name", redis.Z{Member: "m"})
	r.rdb.SAdd(ctx, "a\x00b}", 1)
	r.set("", 0)
	before := r.contents()
	for key, original := range before {
		r.force(ask(Copies, key, "stale=1m"))
		active := r.rules()[0]
		now := r.contents()
		nodes := map[string]bool{active.Node: true}
		prefix, _, _ := strings.Cut(key, "{")
		for _, c := range active.Copies {
			nodes[r.servers[testrule.Primary(string(c.Raw), 3)].Addr] = true
			copied := now[string(c.Raw)]
			expiresInTime := copied.expiryMs >= 0 && copied.expiryMs <= time.Now().Add(time.Minute).UnixMilli()
			if copied.value != original.value || !expiresInTime || !strings.HasPrefix(string(c.Raw), prefix) {
				t.Errorf("%s is %v, and its original %v", c.Text, copied, original)
			}
		}
		if len(nodes) != 3 {
			t.Errorf("%q and its copies are on %v", key, nodes)
		}
		r.wantGuard(ask(Cache, string(active.Copies[0].Raw)), Refusal, "own-key", "is a copy")
		r.force(undo)
		r.wantAsBefore(before)
	}
}

func TestCopiesGoToTheCoolestAndAreShownUnderTheirKey(t *testing.T) {
	r := onCluster(t, 3, 0)
	r.set("b", 0)
	r.servers[1].Drive(4000, cmd("GET", "c"))
	r.watch(sees("c"))
	r.force(ask(Copies, "b", "count=1", "stale=1m"))
	copied := r.rules()[0].Copies[0]
	if copied.Node != r.servers[2].Addr {
		t.Errorf("the copy is on %s", copied.Node)
	}
	r.servers[2].Drive(4000, cmd("GET", string(copied.Raw)))
	r.watch(func(s *snapshot.Snapshot) bool {
		return slices.ContainsFunc(s.Keys, func(row snapshot.Row) bool {
			return row.Key == copied && row.Ops > 3000 && !row.Hot && row.CopyOf.Text == "b" && row.CopyOf.Node == r.servers[0].Addr
		})
	})
}

func TestNoCopyOutlivesItsKey(t *testing.T) {
	r := onCluster(t, 3, 0)
	for _, request := range []Request{ask(Copies, "b", "stale=1m"), ask(Copies, "b", "stale=1m", "name=b:%d")} {
		r.set("b", 3*time.Second)
		r.force(request)
		now := r.contents()
		for _, c := range r.rules()[0].Copies {
			if at := now[string(c.Raw)].expiryMs; at <= 0 || at > now["b"].expiryMs {
				t.Errorf("%s expires at %d, and its key at %d", c.Text, at, now["b"].expiryMs)
			}
		}
	}
}

func (r *rig) awaitValue(value string, names ...string) {
	r.t.Helper()
	testserver.Eventually(r.t, names[0]+" and the rest are "+value, func() bool {
		return !slices.ContainsFunc(names, func(name string) bool { return r.rdb.Get(context.Background(), name).Val() != value })
	})
}

func TestRefresherKeepsNamedCopiesInStep(t *testing.T) {
	r := onCluster(t, 3, 1)
	ctx := t.Context()
	names := []string{"product:1:01", "product:1:02", "product:1:03", "product:1:04"}
	request := ask(Copies, "product:1", "name=product:1:%02d", "count=4", "stale=1s")
	r.set("product:1", 0)
	r.set(names[2], 0)
	r.wantGuard(request, Refusal, "foreign-key", names[2])
	r.wantGuard(ask(Copies, "product:1", "name={%s}:%d"), Refusal, "no-other-primary", "own node")
	r.rdb.Del(ctx, names[2])

	plan := r.plan(request)
	wantText(t, lineOf(plan, "copies")+lineOf(plan, ""), names[0]+" on "+r.servers[testrule.Primary(names[0], 3)].Addr, names[3])
	wantText(t, lineOf(plan, "afterwards"), "find no key")
	r.force(request)
	r.awaitValue("value of product:1", names...)
	wantText(t, string(r.rules()[0].Refresher), "kept by process")
	r.wantGuard(ask(TTL, names[1], "ttl=none"), Refusal, "own-key", "a copy refresher writes")

	// A renewal takes the copies over, and a failover does not end it.
	r.force(request)
	r.servers[3].Replace(r.servers[0], r.servers)
	testserver.Eventually(t, "the write is taken", func() bool { return r.rdb.Set(ctx, "product:1", "new", 0).Err() == nil })
	r.awaitValue("new", names...)

	r.check(r.rdb.Set(ctx, names[0], "the application's", 0).Err())
	testserver.Eventually(t, "the copy refresher says so", func() bool {
		return strings.Contains(string(r.rules()[0].Refresher), "now an application's key")
	})
	withdrawal := ask(Copies, "product:1")
	withdrawal.Action, withdrawal.Of = Withdraw, Copies
	wantText(t, strings.Join(rigOn(t, r.servers...).force(withdrawal).Notes, " "), names[0], "left alone")
	count := r.rdb.Exists(ctx, names[1]).Val() + r.rdb.Exists(ctx, names[3]).Val()
	if count > 0 || r.rdb.Get(ctx, names[0]).Val() != "the application's" || r.ttl(names[0]) != -1 {
		t.Errorf("the keys are %v", r.contents())
	}
}

func TestRefresherDumpsNoKeyThatHasGrownTooLarge(t *testing.T) {
	r := onCluster(t, 3, 0)
	ctx, home := t.Context(), r.servers[testrule.Primary("b", 3)]
	r.set("b", 0)
	request := ask(Copies, "b", "name=%s:%d", "stale=400ms")
	wantText(t, lineOf(r.plan(request), ""), "stops if the key grows past 1.0MB")
	r.force(request)
	r.awaitValue("value of b", "b:1", "b:2")

	r.check(r.rdb.Set(ctx, "b", strings.Repeat("v", 3<<20), 0).Err())
	testserver.Eventually(t, "the copy refresher says so", func() bool {
		return strings.Contains(string(r.rules()[0].Refresher), "has grown past 1.0MB")
	})
	before := home.Info().Calls
	testserver.Eventually(t, "it has checked the size a few more times", func() bool {
		now := home.Info().Calls
		// Redis 6.2 counts a subcommand under its command.
		return now["memory|usage"]+now["memory"] > before["memory|usage"]+before["memory"]+3
	})
	if dumps := home.Info().Calls["dump"] - before["dump"]; dumps > 0 {
		t.Errorf("it dumped the key %d times", dumps)
	}
	r.awaitValue("", "b:1", "b:2")
	r.set("b", 0)
	r.awaitValue("value of b", "b:1", "b:2")
}

func TestNodeThatHangsHoldsUpOnlyItsOwnNamedCopy(t *testing.T) {
	r := onCluster(t, 3, 0)
	// The key and its first copy are on the first node, and the second copy is on the second.
	const key, healthy, hung = "b", "{b}:1", "{c}:2"
	ctx, home, other := t.Context(), r.servers[testrule.Primary(healthy, 3)], r.servers[testrule.Primary(hung, 3)]
	r.set(key, 0)
	named := testrule.New(rule.Kept, key, time.Minute)
	named.Copies = [][]byte{[]byte(healthy), []byte(hung)}
	conn, err := connectVia(ctx, r.Target, 0, []string{home.Addr})
	r.check(err)
	defer conn.close()
	writer, store := newNamedCopyWriter(&named), copyStore{conn, r.Prefix}
	defer writer.writing.Wait()
	writer.round(ctx, store, time.Minute)
	r.awaitValue("value of b", healthy, hung)

	r.check(other.Process.Signal(syscall.SIGSTOP))
	defer func() { _ = other.Process.Signal(syscall.SIGCONT) }()
	home.Do("SET b new")
	testserver.Eventually(t, "the other copy is written while that node's round is still waiting", func() bool {
		writer.round(ctx, store, 20*time.Millisecond)
		writer.mu.Lock()
		defer writer.mu.Unlock()
		return writer.copies[1].busy && home.Do("GET %s", healthy) == "new"
	})
}

func TestNamedCopiesFollowADeletionAndEndWithTheRule(t *testing.T) {
	r := onCluster(t, 3, 0)
	r.set("b", 0)
	r.force(ask(Copies, "b", "name=%s:%d", "stale=1h", "for=3s"))
	r.awaitValue("value of b", "b:1", "b:2")
	r.rdb.Del(t.Context(), "b")
	r.awaitValue("", "b:1", "b:2")
	r.set("b", 0)
	testserver.Eventually(t, "only the key is left", func() bool { return len(r.contents()) == 1 && len(r.rules()) == 0 })
}
