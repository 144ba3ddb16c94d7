package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// database is a source of truth whose every row holds the version.
type database struct {
	version, loads atomic.Int64
	// hold, if set, is where a load waits once it has read.
	hold atomic.Pointer[chan struct{}]
}

func (d *database) load(_ context.Context, id string) (int64, error) {
	version := d.version.Load()
	if d.loads.Add(1); d.hold.Load() != nil {
		<-*d.hold.Load()
	}
	switch id {
	case "absent":
		return 0, ErrAbsent
	case "failing":
		return 0, errors.New("the database is down")
	case "panicking":
		panic("a bug")
	}
	return version, nil
}

func (d *database) holdLoads() (release func()) {
	hold := make(chan struct{})
	d.hold.Store(&hold)
	return func() { d.hold.Store(nil); close(hold) }
}

// loader returns once the subscription has begun, which empties the cache.
func (d *database) loader(a *app, options LoaderOptions[int64]) *Loader[int64] {
	a.t.Helper()
	eventually(a.t, "it is subscribed", func() bool {
		a.Publish(a.t.Context(), rule.DefaultPrefix.Control(), "no JSON")
		return len(a.heat.engine.Problems.List()) > 0
	})
	options.Prefix, options.Load = "row:", d.load
	l, err := NewLoader(a.heat, options)
	check(a.t, err)
	return l
}

func get(t testing.TB, l *Loader[int64], id string) string {
	value, err := l.Get(t.Context(), id)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(value)
}

func TestAThousandMissesMakeOneLoad(t *testing.T) {
	t.Parallel()
	s, d := testserver.Start(t), &database{}
	d.version.Store(7)
	l := d.loader(attach(t, plain(s), Options{}), LoaderOptions[int64]{LocalTTL: long})
	release := d.holdLoads()

	// The caller who began the load gives up.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.Get(ctx, "1"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled caller got %v", err)
	}
	var asking atomic.Int64
	values := together(1000, 1, func(int) string {
		if asking.Add(1) == 1000 {
			release()
		}
		return get(t, l, "1")
	})
	if values, gets := slices.Compact(values), s.Info().Calls["get"]; len(values) != 1 || values[0] != "7" || d.loads.Load() != 1 || gets != 1 {
		t.Errorf("the callers got %v, from %d loads and %d GETs", values, d.loads.Load(), gets)
	}

	other := d.loader(attach(t, plain(s), Options{}), LoaderOptions[int64]{})
	if value := get(t, other, "1"); value != "7" || d.loads.Load() != 1 {
		t.Errorf("another process got %s, after %d loads", value, d.loads.Load())
	}
}

func TestAbsenceIsCachedAndFailureIsNot(t *testing.T) {
	t.Parallel()
	s, d := testserver.Start(t), &database{}
	loaders := []*Loader[int64]{d.loader(attach(t, plain(s), Options{}), LoaderOptions[int64]{}), d.loader(attach(t, plain(s), Options{}), LoaderOptions[int64]{})}
	s.Do("SET row:text secret")
	s.Do("RPUSH row:list x")
	for id, want := range map[string]struct {
		words string
		loads int64
	}{"absent": {"no such value", 1}, "failing": {"is down", 4}, "panicking": {"a bug", 4}, "text": {"does not hold a int64", 0}, "list": {"WRONGTYPE", 0}} {
		d.loads.Store(0)
		for _, l := range slices.Repeat(loaders, 2) {
			if got := get(t, l, id); !strings.Contains(got, want.words) || strings.Contains(got, "secret") {
				t.Errorf("%s gave %s", id, got)
			}
		}
		if d.loads.Load() != want.loads {
			t.Errorf("%s was loaded %d times, want %d", id, d.loads.Load(), want.loads)
		}
	}
	if left := s.Admin.TTL(t.Context(), "row:absent").Val(); left <= 0 || left > 30*time.Second || s.Do("GET row:text") != "secret" {
		t.Errorf("the absence has %s left", left)
	}
}

func TestTTLsAreJitteredAndTheLocalOneIsAThirdAtMost(t *testing.T) {
	t.Parallel()
	s, d := testserver.Start(t), &database{}
	l := d.loader(attach(t, plain(s), Options{}), LoaderOptions[int64]{TTL: 100 * time.Hour, LocalTTL: 1000 * time.Hour})
	s.Do("SET row:brief 1 EX 3600")
	hours := map[int]bool{}
	for _, id := range strings.Fields("brief a b c d e f g h i j k l m n o p q r s t") {
		get(t, l, id)
		kept, _ := l.local.GetIfPresent("row:" + id)
		remote := s.Admin.PTTL(t.Context(), "row:"+id).Val()
		if local := kept.until - engine.Now(); local > remote/3+time.Minute || local < remote/4 || id != "brief" && (remote < 89*time.Hour || remote > 100*time.Hour) {
			t.Errorf("%s has %s here and %s in Redis", id, local, remote)
		}
		hours[int(remote.Hours())] = true
	}
	if len(hours) < 5 {
		t.Errorf("the TTLs fall in the hours %v", hours)
	}
}

func TestInvalidationReachesEveryProcessOfEveryKindOfClient(t *testing.T) {
	t.Parallel()
	cluster, lone, shards := testserver.StartCluster(t, 3, 0), testserver.Start(t), map[string]string{"x": testserver.Start(t).Addr, "y": testserver.Start(t).Addr}
	for name, connect := range map[string]func() redis.UniversalClient{
		"cluster":    func() redis.UniversalClient { return plainCluster(t, cluster) },
		"database 3": func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: lone.Addr, DB: 3}) },
		"ring":       func() redis.UniversalClient { return redis.NewRing(&redis.RingOptions{Addrs: shards}) },
	} {
		d, options := &database{}, LoaderOptions[int64]{TTL: time.Hour, LocalTTL: time.Hour, DeleteAgainAfter: time.Hour}
		writer, reader := d.loader(attach(t, connect(), Options{}), options), d.loader(attach(t, connect(), Options{}), options)
		for _, id := range []string{"1", "2", "3", "4"} {
			old := get(t, writer, id)
			if d.version.Add(1); get(t, reader, id) != old {
				t.Fatalf("%s: the value was not cached", name)
			}
			if check(t, writer.Invalidate(t.Context(), id)); get(t, writer, id) == old {
				t.Errorf("%s: the writer reads the old value", name)
			}
			eventually(t, name+": the reader has the new value", func() bool { return get(t, reader, id) != old })
		}
	}
}

func TestSecondDeleteRemovesWhatARacingReaderStored(t *testing.T) {
	t.Parallel()
	s, d := testserver.Start(t), &database{}
	for id, delay := range map[string]time.Duration{"soon": time.Second, "by-close": time.Hour} {
		a := attach(t, plain(s), Options{})
		check(t, d.loader(a, LoaderOptions[int64]{DeleteAgainAfter: delay}).Invalidate(t.Context(), id))
		if s.Do("SET row:%s 1", id); delay == time.Hour {
			check(t, a.heat.Close())
		}
		eventually(t, id+" is deleted again", func() bool { return s.Do("EXISTS row:%s", id) == "0" })
	}
}

func TestSecondDeleteOnCloseReachesTheSameDatabase(t *testing.T) {
	t.Parallel()
	s, d, options := testserver.Start(t), &database{}, LoaderOptions[int64]{LocalTTL: time.Hour, TTL: time.Hour, DeleteAgainAfter: time.Hour}
	connect := func() *app { return attach(t, redis.NewClient(&redis.Options{Addr: s.Addr, DB: 3}), Options{}) }
	writer := connect()
	check(t, d.loader(writer, options).Invalidate(t.Context(), "1"))
	reader := d.loader(connect(), options)
	get(t, reader, "1")
	d.version.Store(1)
	check(t, writer.heat.Close())
	eventually(t, "the reader has the new value", func() bool { return get(t, reader, "1") == "1" })
}

func TestLoadThatIsOvertakenIsNeitherKeptNorJoined(t *testing.T) {
	t.Parallel()
	s, d := testserver.Start(t), &database{}
	l := d.loader(attach(t, plain(s), Options{}), LoaderOptions[int64]{LocalTTL: long, DeleteAgainAfter: time.Hour})
	release, early := d.holdLoads(), make(chan string)
	go func() { early <- get(t, l, "1") }()
	eventually(t, "the old row is read", func() bool { return d.loads.Load() == 1 })
	d.version.Store(1)
	check(t, l.Invalidate(t.Context(), "1"))
	late := l.join(t.Context(), "row:1")
	if check(t, l.Invalidate(t.Context(), "1")); l.join(t.Context(), "row:1") != late {
		t.Error("a third load is queued")
	}
	release()
	if <-late.Done(); <-early != "0" || late.Value.result.value != 1 || get(t, l, "1") != "1" || s.Do("GET row:1") != "1" {
		t.Errorf("a reader after the invalidation got %+v", late.Value.result)
	}
}

func TestLoaderWorksWithoutRedis(t *testing.T) {
	t.Parallel()
	d := &database{}
	a := attach(t, redis.NewClient(&redis.Options{Addr: testserver.ClosedPort(t), DialerRetries: 1, MaxRetries: -1}), Options{})
	l, err := NewLoader(a.heat, LoaderOptions[int64]{Prefix: "row:", Load: d.load, LocalTTL: long})
	if check(t, err); get(t, l, "1")+get(t, l, "1") != "00" || d.loads.Load() != 1 {
		t.Errorf("it loaded %d times", d.loads.Load())
	}
	wantError(t, l.Invalidate(t.Context(), "1"), "refused")

	s := testserver.Start(t)
	stalled, _ := NewLoader(attach(t, redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: -1}), Options{}).heat, LoaderOptions[int64]{
		Prefix: "row:", LoadTimeout: 400 * time.Millisecond, Load: func(ctx context.Context, _ string) (int64, error) { return 7, ctx.Err() },
	})
	check(t, s.Process.Signal(syscall.SIGSTOP))
	if value := get(t, stalled, "1"); value != "7" {
		t.Errorf("with Redis stalled, it got %s", value)
	}
	check(t, s.Process.Signal(syscall.SIGCONT))
	_, err = NewLoader(a.heat, LoaderOptions[int64]{Load: d.load})
	wantError(t, err, "Prefix")
}

func TestLocalHitsReachTheTap(t *testing.T) {
	t.Parallel()
	var hits atomic.Int64
	tap := testserver.Listen(t, func(conn net.Conn) {
		for decoder := json.NewDecoder(conn); ; {
			var line tapline.Line
			if decoder.Decode(&line) != nil {
				return
			}
			for _, k := range line.Keys {
				hits.Add(k.Local)
			}
		}
	})
	l := new(database).loader(attach(t, plain(testserver.Start(t)), Options{Tap: "tcp://" + tap}), LoaderOptions[int64]{LocalTTL: long})
	eventually(t, "it counts", l.engine.Counter.IsOn)
	for range 501 {
		get(t, l, "1")
	}
	eventually(t, "the hits are reported", func() bool { return hits.Load() == 500 })
}

func TestGetDoesNotWaitForRedisToStoreWhatWasLoaded(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a := attach(t, redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: time.Hour}), Options{})
	l := new(database).loader(a, LoaderOptions[int64]{})
	s.Do("CLIENT PAUSE 600000 WRITE")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if _, err := l.Get(ctx, "1"); err != nil {
		t.Errorf("with writes paused, it gave %v", err)
	}
	s.Do("CLIENT UNPAUSE")
	eventually(t, "the value is stored after all", func() bool { return s.Do("EXISTS row:1") == "1" })
}
