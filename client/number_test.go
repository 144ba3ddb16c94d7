package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
	"github.com/keyheat/keyheat/internal/redis/slot"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("the error is %v, want one with %q", err, words)
	}
}

// split gives the key a part on each of three primaries, as an operator would, and returns their names.
func (a *app) split(key string) (names []string) {
	a.t.Helper()
	for _, tag := range []string{"b", "c", "a"} {
		names = append(names, rule.PartName(key, tag, rand.Text()))
	}
	n := newNumber(a.heat, key)
	check(a.t, n.Split(a.t.Context(), rand.Text(), names))
	eventually(a.t, "the parts are found", func() bool {
		for range 50 {
			check(a.t, n.add(a.t.Context(), 0))
		}
		_, found := a.heat.layouts.get(key)
		return found
	})
	return names
}

func (a *app) wantValue(key string, want int64) {
	a.t.Helper()
	if got, err := a.heat.Counter(key).Value(a.t.Context()); got != want || err != nil {
		a.t.Errorf("%s is %d, %v; want %d", key, got, err, want)
	}
}

func TestCounterIsThePlainKeyUntilItIsSplit(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 0)
	a, ctx := attach(t, plainCluster(t, servers), Options{}), t.Context()
	for _, key := range []string{"views", "{user}:views", "}{", "{}", "", "a\x00\xff"} {
		a.wantValue(key, 0)
		check(t, a.Set(ctx, key, -40, 0).Err())
		check(t, a.heat.Counter(key).Add(ctx, 142))
		a.wantGet(key, "102")

		names := a.split(key)
		check(t, errors.Join(together(10, 10, func(caller int) error { return a.heat.Counter(key).Add(ctx, int64(caller-3)) })...))
		a.wantValue(key, 252)
		for _, name := range names {
			if original, _ := rule.OriginalOf(name); original != key || a.HGet(ctx, name, "delta").Val() == "" {
				t.Errorf("%q is no part of %q", name, key)
			}
		}
	}
}

func TestStockIsSoldExactlyOnceAndToTheLast(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 0)
	apps, ctx := []*app{attach(t, plainCluster(t, servers), Options{}), attach(t, plainCluster(t, servers), Options{})}, t.Context()
	a := apps[0]
	for _, isSplit := range []bool{false, true} {
		check(t, a.heat.Stock("boots").PutBack(ctx, 700))
		if isSplit {
			a.split("boots")
		}
		outcomes := map[error]int{}
		for _, err := range together(30, 5, func(caller int) error { return apps[caller%2].heat.Stock("boots").Take(ctx, 7) }) {
			outcomes[err]++
		}
		if a.wantGet("boots", "0"); outcomes[nil] != 100 || outcomes[ErrSoldOut] != 50 {
			t.Errorf("split %v: the outcomes are %v", isSplit, outcomes)
		}
	}

	check(t, a.heat.Stock("hats").PutBack(ctx, 30))
	a.split("hats")
	check(t, a.heat.Stock("hats").Take(ctx, 15))
	if parts, _ := newNumber(a.heat, "hats").Parts(ctx); len(parts) != 1 {
		t.Errorf("an order for a part and a half left the parts %v", parts)
	}
	if err := a.heat.Stock("hats").Take(ctx, 16); !errors.Is(err, ErrSoldOut) {
		t.Errorf("taking 16 of 15 gave %v", err)
	}
	check(t, a.heat.Stock("hats").Take(ctx, 15))

	a.Set(ctx, "oversold", -5, 0)
	a.split("oversold")
	if err := errors.Join(a.heat.Stock("oversold").PutBack(ctx, 3), a.heat.Stock("oversold").Take(ctx, 3)); !errors.Is(err, ErrSoldOut) {
		t.Errorf("taking 3 of -2 gave %v", err)
	}
}

func TestWrongTypesOverflowAndImpossibleAmountsChangeNothing(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, ctx := attach(t, plain(s), Options{}), t.Context()
	s.Do("RPUSH list x")
	s.Do("MSET text secret fraction 1.5 full %d parted 9", int64(math.MaxInt64))
	a.split("parted")
	for key, words := range map[string]string{"list": "WRONGTYPE", "text": "not an integer", "fraction": "not an integer"} {
		_, err := a.heat.Counter(key).Value(ctx)
		for _, err := range []error{err, a.heat.Counter(key).Add(ctx, 1), a.heat.Stock(key).Take(ctx, 1), a.heat.Stock(key).PutBack(ctx, 1)} {
			wantError(t, err, words)
			wantError(t, err, key)
		}
	}
	for _, heat := range []*Heat{a.heat, attach(t, plain(s), Options{}).heat} { // Only the first knows the parts.
		for _, key := range []string{"full", "parted"} {
			wantError(t, heat.Counter(key).Add(ctx, math.MaxInt64), "overflow")
			wantError(t, heat.Counter(key).Add(ctx, math.MinInt64), "overflow")
		}
		wantError(t, heat.Counter("parted").Add(ctx, 1<<53), "overflow")
		check(t, errors.Join(heat.Counter("full").Add(ctx, -1), heat.Counter("full").Add(ctx, 1)))
	}
	for _, amount := range []int64{0, -1, math.MinInt64, math.MaxInt64} {
		wantError(t, a.heat.Stock("parted").Take(ctx, amount), "from 1 to")
		wantError(t, a.heat.Stock("parted").PutBack(ctx, amount), "from 1 to")
	}
	a.wantValue("full", math.MaxInt64)
	a.wantValue("parted", 9)
	a.wantGet("text", "secret")
}

func TestTypedWriteIsNeverSentTwice(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 0)
	var loses atomic.Bool
	a := attach(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].Addr}, Dialer: losing("evalsha", &loses)}), Options{})
	ctx, want := t.Context(), int64(0)
	for _, isSplit := range []bool{false, true} {
		if isSplit {
			a.split("n")
		}
		// Every node gets to know the scripts.
		for range 30 {
			check(t, errors.Join(a.heat.Stock("n").PutBack(ctx, 11), a.heat.Stock("n").Take(ctx, 1)))
		}
		loses.Store(true)
		wantError(t, a.heat.Counter("n").Add(ctx, 500), "keyheat:")
		loses.Store(true)
		wantError(t, a.heat.Stock("n").Take(ctx, 1), "keyheat:")
		want += 30*10 + 500 - 1
		a.wantValue("n", want)
	}
}

func TestDeniedCommandNeitherLosesNorDoublesAPart(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	admin, ctx := attach(t, plain(s), Options{}), t.Context()
	for _, command := range []string{"hdel", "incrby", "decrby", "hset", "unlink"} {
		s.Do("ACL SETUSER %s on nopass ~* &* +@all -%[1]s", command)
		a := attach(t, redis.NewClient(&redis.Options{Addr: s.Addr, Username: command, Password: "any"}), Options{})
		s.Do("SET %s 30", command)
		if newNumber(a.heat, command).Split(ctx, "e", []string{rule.PartName(command, "a", "1"), rule.PartName(command, "b", "1")}) != nil {
			admin.wantValue(command, 30)
			admin.split(command)
		}
		for range 2 {
			_ = a.heat.Stock(command).Take(ctx, 31)
			admin.wantValue(command, 30)
		}
	}
}

func TestLostPartIsAnErrorAndNeverAZero(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, ctx := attach(t, plain(s), Options{}), t.Context()
	s.Do("SET boots 30")
	a.Del(ctx, a.split("boots")[0])
	_, err := a.heat.Stock("boots").Left(ctx)
	wantError(t, err, "is missing")
	check(t, a.heat.Stock("boots").Take(ctx, 20))
	wantError(t, a.heat.Stock("boots").Take(ctx, 1), "is missing")
}

func TestWritesReturnToTheKeyWhenItsLayoutIsLost(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, ctx := attach(t, plain(s), Options{}), t.Context()
	a.split("n")
	a.Del(ctx, split.LayoutKey("n"))
	eventually(t, "the original is written", func() bool { return a.heat.Counter("n").Add(ctx, 1) == nil && s.Do("GET n") == "1" })
}

func TestCounterOutlastsAMovingSlotAndADeadPart(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 0, "cluster-require-full-coverage no", "cluster-node-timeout 60000")
	a := attach(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].Addr}, DialerRetries: 1}), Options{})
	ctx, counter, from, to := t.Context(), a.heat.Counter("b"), servers[0], servers[1]
	check(t, counter.Add(ctx, 1))

	to.Do("CLUSTER SETSLOT %d IMPORTING %s", slot.Of("b"), from.Do("CLUSTER MYID"))
	from.Do("CLUSTER SETSLOT %d MIGRATING %s", slot.Of("b"), to.Do("CLUSTER MYID"))
	check(t, errors.Join(together(1, 100, func(int) error { return errors.Join(counter.Add(ctx, 1), a.heat.Stock("b").Take(ctx, 1)) })...))
	refused := func() int64 { return from.Info().Errors["TRYAGAIN"] + to.Info().Errors["TRYAGAIN"] }
	before, added := refused(), make(chan error)
	go func() { _, err := counter.Value(ctx); added <- errors.Join(err, counter.Add(ctx, 1)) }()
	eventually(t, "the read is refused", func() bool { return refused() > before })
	from.Do("MIGRATE 127.0.0.1 %d b 0 5000", to.Port)
	for _, s := range []*testserver.Server{to, from} {
		s.Do("CLUSTER SETSLOT %d NODE %s", slot.Of("b"), to.Do("CLUSTER MYID"))
	}
	check(t, <-added)
	a.wantValue("b", 2)

	a.split("b")
	servers[2].Stop()
	for range 20 {
		check(t, counter.Add(ctx, 1))
	}
	if _, err := counter.Value(ctx); err == nil {
		t.Error("a sum was given without one of its parts")
	}
}

func TestBufferedAddsAreSentTogetherAndByClose(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a := attach(t, plain(s), Options{})
	counter := a.heat.Counter("n")
	sent := calls("incrby", func() {
		check(t, errors.Join(together(10, 1000, func(int) error { return counter.AddLater(2) })...))
		eventually(t, "they are sent", func() bool { return s.Admin.Get(t.Context(), "n").Val() == "20000" })
	}, s)[0]
	if sent > 100 {
		t.Errorf("10,000 adds took %d commands", sent)
	}
	s.Do("RPUSH list x")
	check(t, a.heat.Counter("list").AddLater(1))
	a.awaitProblem("WRONGTYPE")

	s.Do("SET huge %d", int64(1<<60))
	for i := range 2500 {
		check(t, a.heat.Counter(fmt.Sprint("key:", i)).AddLater(1))
	}
	check(t, errors.Join(counter.AddLater(5), a.heat.Counter("huge").AddLater(1), a.heat.Close()))
	a.wantValue("huge", 1<<60+1)
	if a.wantGet("n", "20005"); s.Do("DBSIZE") != "2503" {
		t.Errorf("there are %s keys", s.Do("DBSIZE"))
	}
	wantError(t, counter.AddLater(1), "closed")
}

func TestBufferedAddsWaitOutAnOutage(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	var refused atomic.Int64
	var down atomic.Bool
	down.Store(true)
	closedPort := testserver.ClosedPort(t)
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if down.Load() {
			addr = closedPort
			refused.Add(1)
		}
		return (&net.Dialer{}).DialContext(ctx, network, addr)
	}
	options := redis.Options{Addr: s.Addr, Dialer: dial, DialerRetries: 1}
	a, unlucky := attach(t, redis.NewClient(new(options)), Options{}), attach(t, redis.NewClient(new(options)), Options{})
	check(t, errors.Join(a.heat.Counter("n").AddLater(7), unlucky.heat.Counter("n").AddLater(100)))
	wantError(t, unlucky.heat.Close(), "buffered counts")
	before := refused.Load()
	eventually(t, "it has tried again", func() bool { return refused.Load() > before+8 })
	down.Store(false)
	eventually(t, "the sum arrives", func() bool { return s.Admin.Get(t.Context(), "n").Val() == "7" })
}

// errorReply is a server's error.
type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}

func TestOnlyAServersOwnRefusalProvesThatAWriteDidNotRun(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for err, want := range map[error][2]bool{
		errorReply("ERR Connection timed out"): {}, errorReply("upstream failure"): {}, io.EOF: {}, context.DeadlineExceeded: {},
		errorReply("ERR increment or decrement would overflow"): {true, false}, errorReply("OOM command not allowed"): {true, true},
		ring.Get(t.Context(), "key").Err(): {true, true},
	} {
		if got := [2]bool{rediserr.WasNotApplied(err), rediserr.IsOutage(err)}; got != want {
			t.Errorf("%v is %v, want %v", err, got, want)
		}
	}
}

func TestBufferIsBounded(t *testing.T) {
	var b buffer
	for i := range maxBuffered {
		check(t, b.add(fmt.Sprint(i), math.MaxInt64))
	}
	wantError(t, b.add("another", 1), "full")
	wantError(t, b.add("0", 1), "overflow")
	check(t, b.add("0", -1))
}

func TestSeriesCountsBySliceAndForgets(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, ctx := attach(t, plain(s), Options{}), t.Context()
	series, err := a.heat.Series("hits", 100*time.Millisecond, time.Minute)
	check(t, err)
	var total int64
	eventually(t, "there are three slices", func() bool {
		total += 2
		return series.Add(ctx, 2) == nil && s.Do("DBSIZE") == "3"
	})
	counts, err := series.Last(ctx, 600)
	check(t, err)
	counts = slices.DeleteFunc(counts, func(count int64) bool { return count == 0 })
	if len(counts) != 3 || counts[0]+counts[1]+counts[2] != total || counts[2] != 2 {
		t.Errorf("%d were counted as %v", total, counts)
	}
	for _, name := range s.Admin.Keys(ctx, "hits:*").Val() {
		if left := s.Admin.PTTL(ctx, name).Val(); left <= 0 || left > time.Minute+100*time.Millisecond {
			t.Errorf("%s has %s left", name, left)
		}
	}

	_, err = series.Last(ctx, 601)
	wantError(t, err, "keeps 600 slices")
	for _, c := range [][2]time.Duration{{0, time.Hour}, {time.Second, time.Millisecond}, {time.Millisecond, time.Hour}, {1500 * time.Microsecond, time.Second}} {
		_, err := a.heat.Series("hits", c[0], c[1])
		wantError(t, err, "a series keeps")
	}
}
