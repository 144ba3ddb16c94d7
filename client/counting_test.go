package client

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// sums is a tap that adds up the reads and writes of each key.
type sums struct {
	url  string
	mu   sync.Mutex
	keys map[string][2]int64
	// local adds up the reads of all keys that reached no server.
	local int64
	// connections counts those that have ended.
	connections int
}

func newSums(t *testing.T) *sums {
	s := &sums{keys: map[string][2]int64{}}
	s.url = "tcp://" + testserver.Listen(t, func(conn net.Conn) {
		for decoder := json.NewDecoder(conn); ; {
			var line tapline.Line
			err := decoder.Decode(&line)
			s.mu.Lock()
			for _, k := range line.Keys {
				name := fmt.Sprintf("%d:%s", k.DB, k.KeyBase64)
				if k.Key != nil {
					name += *k.Key
				}
				s.local += k.Local
				s.keys[name] = [2]int64{s.keys[name][0] + k.Reads, s.keys[name][1] + k.Writes}
			}
			if err != nil {
				s.connections++
				s.mu.Unlock()
				return
			}
			s.mu.Unlock()
		}
	})
	return s
}

// final closes the attachment, which sends its last counts.
func (s *sums) final(a *app) map[string][2]int64 {
	_ = a.heat.Close()
	eventually(a.t, "the connection has ended", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.connections > 0
	})
	return s.keys
}

func TestEveryClientAndWayOfSendingIsCountedOnce(t *testing.T) {
	t.Parallel()
	cluster, lone := testserver.StartCluster(t, 2, 0), testserver.Start(t)
	for name, rdb := range map[string]redis.UniversalClient{
		"standalone": plain(lone),
		"cluster":    plainCluster(t, cluster),
		"ring":       redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": lone.Addr, "b": testserver.Start(t).Addr}}),
	} {
		ctx, tap := t.Context(), newSums(t)
		a := attach(t, rdb, Options{Tap: tap.url})
		eventually(t, "it counts", a.heat.engine.Counter.IsOn)
		both := func(pipe redis.Pipeliner) error {
			pipe.Get(ctx, "{k}a")
			pipe.Incr(ctx, "{k}a")
			return nil
		}
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 25 {
					a.Get(ctx, "\xff")
					a.MGet(ctx, "{k}b", "{k}c")
					a.ZUnionStore(ctx, "{k}d", &redis.ZStore{Keys: []string{"{k}b"}})
					a.Eval(ctx, "return 1", []string{"{k}e"}, "not a key")
					a.Publish(ctx, "channel", "not a key")
					_, _ = a.Pipelined(ctx, both)
					_, _ = a.TxPipelined(ctx, both)
					_ = a.Watch(ctx, func(tx *redis.Tx) error { return tx.Set(ctx, "f", 1, 0).Err() }, "f")
				}
			})
		}
		callers.Wait()
		want := map[string][2]int64{
			"0:\xff": {100, 0}, "0:{k}a": {200, 200}, "0:{k}b": {200, 0}, "0:{k}c": {100, 0}, "0:{k}d": {0, 100}, "0:{k}e": {0, 100}, "0:f": {100, 100},
		}
		if got := tap.final(a); !maps.Equal(got, want) {
			t.Errorf("%s: the counts are %v", name, got)
		}
	}
}

func TestAutoPipelinesDatabasesAndRenamedCommandsAreCounted(t *testing.T) {
	t.Parallel()
	ctx, s, tap := t.Context(), testserver.Start(t, "rename-command HLEN size"), newSums(t)
	rdb := redis.NewClient(&redis.Options{Addr: s.Addr, DB: 2})
	a := attach(t, rdb, Options{Tap: tap.url})
	eventually(t, "it has learnt the command", func() bool {
		return a.heat.engine.Counter.IsOn() && a.heat.engine.Commands.Lookup("SIZE") != engine.UnknownCommand
	})
	a.Do(ctx, "size", "renamed")
	for _, duplex := range []bool{false, true} {
		clone := rdb.WithTimeout(time.Minute)
		auto, err := clone.AsyncAutoPipelineWithOptions(&redis.AutoPipelineOptions{FullDuplex: duplex})
		if err != nil {
			t.Fatal(err)
		}
		for range 10 {
			_ = auto.Get(ctx, "auto").Err()
		}
		_ = auto.Close()
	}
	conn := rdb.Conn()
	conn.Select(ctx, 5)
	conn.Get(ctx, "selected")
	_ = conn.Close()
	if got := tap.final(a); !maps.Equal(got, map[string][2]int64{"2:renamed": {1, 0}, "2:auto": {20, 0}, "5:selected": {1, 0}}) {
		t.Errorf("the counts are %v", got)
	}
}

func TestHotKeyIsExactAmongTooManyToTrack(t *testing.T) {
	t.Parallel()
	ctx, tap := t.Context(), newSums(t)
	a := attach(t, plain(testserver.Start(t)), Options{Tap: tap.url})
	eventually(t, "it counts", a.heat.engine.Counter.IsOn)
	pipe := a.Pipeline()
	for id := range 50_000 {
		if pipe.Get(ctx, fmt.Sprint("cold:", id)); id%50 == 0 {
			pipe.Get(ctx, "hot")
		}
	}
	_, _ = pipe.Exec(ctx)
	if got := tap.final(a)["0:hot"]; got[0] != 1000 {
		t.Errorf("the hot key has %v", got)
	}
}

func TestTapThatStopsReadingCostsOnlyCounts(t *testing.T) {
	t.Parallel()
	ctx, reading, dropped := t.Context(), make(chan struct{}), make(chan int64, 1)
	tap := testserver.Listen(t, func(conn net.Conn) {
		select {
		case <-reading:
		case <-ctx.Done():
		}
		lines := bufio.NewScanner(conn)
		for lines.Buffer(nil, tapline.MaxBytes); lines.Scan(); {
			var line tapline.Line
			if json.Unmarshal(lines.Bytes(), &line) == nil && line.Dropped > 0 {
				engine.TrySend(dropped, line.Dropped)
			}
		}
	})
	a := attach(t, plain(testserver.Start(t)), Options{Tap: "tcp://" + tap})
	eventually(t, "it counts", a.heat.engine.Counter.IsOn)
	eventually(t, "it has given the tap up", func() bool {
		pipe := a.Pipeline()
		for id := range 500 {
			pipe.Exists(ctx, fmt.Sprint(strings.Repeat("k", 2000), id))
		}
		if _, err := pipe.Exec(ctx); err != nil {
			t.Fatal(err)
		}
		return !a.heat.engine.Counter.IsOn()
	})
	close(reading)
	eventually(t, "the loss is reported", func() bool { return len(dropped) > 0 })
}

func TestRollCallIsAnsweredWithoutATap(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, r := attach(t, plain(s), Options{App: "shop", Instance: "web-1"}), testrule.New(rule.Cache, "hot", long)
	obey(t, s.Admin, r, a)
	listener := plain(s)
	defer listener.Close()
	answers := listener.Subscribe(t.Context(), rule.DefaultPrefix.Tap())
	defer func() { _ = answers.Close() }()
	var answer *redis.Message
	eventually(t, "it answers", func() bool {
		s.Admin.Publish(t.Context(), rule.DefaultPrefix.Control(), `{"v":1,"roll_call":{"within_ms":10}}`)
		received, _ := answers.ReceiveTimeout(t.Context(), 100*time.Millisecond)
		answer, _ = received.(*redis.Message)
		return answer != nil
	})
	want := `{"v":1,"app":"shop","instance":"web-1","accepts":["cache","copies","replica-reads","merge"],` +
		fmt.Sprintf(`"tracking":true,"rules":[%d],"rule_count":1}`+"\n", r.Rev)
	if answer.Payload != want {
		t.Errorf("the answer is %s", answer.Payload)
	}
}

func TestHitsInGoRedissOwnCacheAreNoServerTraffic(t *testing.T) {
	t.Parallel()
	const reads = 500
	servers := testserver.StartCluster(t, 1, 0)
	s, ownCache := servers[0], &redis.ClientSideCacheConfig{}
	for name, rdb := range map[string]redis.UniversalClient{
		"standalone": redis.NewClient(&redis.Options{Addr: s.Addr, ClientSideCacheConfig: ownCache}),
		"cluster":    redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.Addr}, ClientSideCacheConfig: ownCache}),
	} {
		s.Do("SET %s value", name)
		tap := newSums(t)
		a := attach(t, rdb, Options{Tap: tap.url})
		eventually(t, "it counts", a.heat.engine.Counter.IsOn)
		sent := calls("get", func() {
			a.gets(name, reads/2)()
			a.Set(t.Context(), name, "new", 0)
			a.gets(name, reads/2)()
		}, s)[0]
		if got := tap.final(a)["0:"+name]; sent > reads/2 || got != [2]int64{sent, 1} || tap.local != reads-sent {
			t.Errorf("%s: the server had %d reads, but the tap has %v reads and writes, and %d local reads", name, sent, got, tap.local)
		}
	}
}
