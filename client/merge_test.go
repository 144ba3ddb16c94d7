package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func mergeRule(key string, window time.Duration) rule.Rule {
	r := testrule.New(rule.Merge, key, 0)
	r.WindowUs = window.Microseconds()
	return r
}

// together runs work on so many goroutines at once, and returns what each call gave.
func together[T any](callers, times int, work func(caller int) T) []T {
	results := make([]T, callers*times)
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for turn := range times {
				results[caller*times+turn] = work(caller)
			}
		})
	}
	running.Wait()
	return results
}

// addition is one increment as its caller saw it.
type addition struct{ delta, value int64 }

// wantSerial checks that the additions, which have one sign, could have run one by one from 0.
func wantSerial(t testing.TB, additions []addition, total int64) {
	t.Helper()
	slices.SortFunc(additions, func(a, b addition) int { return int((a.value - b.value) * max(min(a.delta, 1), -1)) })
	var value int64
	for _, s := range additions {
		if value += s.delta; s.value != value {
			t.Fatalf("adding %d gave %d, where %d follows", s.delta, s.value, value)
		}
	}
	if value != total {
		t.Errorf("the callers came to %d, and the server to %d", value, total)
	}
}

func TestMergedCallersGetTheValuesOfASerialOrder(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 0)
	a, ctx := attach(t, plainCluster(t, servers), Options{}), t.Context()
	for _, key := range []string{"up", "down", "hash"} {
		obey(t, a, mergeRule(key, 5*time.Millisecond), a)
	}
	for name, c := range map[string]struct {
		command string
		add     func(n int64) addition
		total   func() *redis.StringCmd
	}{
		"up": {"incrby", func(n int64) addition {
			if n == 1 {
				return addition{1, a.Incr(ctx, "up").Val()}
			}
			value, _ := a.Do(ctx, "INCRBY", "up", fmt.Sprint(n)).Int64()
			return addition{n, value}
		}, func() *redis.StringCmd { return a.Get(ctx, "up") }},
		"down": {"incrby", func(n int64) addition {
			if n == 1 {
				return addition{-1, a.Decr(ctx, "down").Val()}
			}
			return addition{-n, a.DecrBy(ctx, "down", n).Val()}
		}, func() *redis.StringCmd { return a.Get(ctx, "down") }},
		"hash": {"hincrby", func(n int64) addition {
			a.HIncrBy(ctx, "hash", "other", -1)
			return addition{n, a.HIncrBy(ctx, "hash", "f", n).Val()}
		}, func() *redis.StringCmd { return a.HGet(ctx, "hash", "f") }},
	} {
		var additions []addition
		sent := calls(c.command, func() { additions = together(100, 10, func(caller int) addition { return c.add(int64(1 + caller%3)) }) }, servers...)
		total, _ := c.total().Int64()
		if wantSerial(t, additions, total); slices.Max(sent) > 400 || slices.Max(sent) == 0 {
			t.Errorf("%s: 1000 increments took %v commands", name, sent)
		}
	}
}

func TestCounterIsMergedBesidePlainCallersAndWhenSplit(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, ctx := attach(t, plain(s), Options{}), t.Context()
	obey(t, a, mergeRule("views", 20*time.Millisecond), a)
	counter := a.heat.Counter("views")
	add := func(int) error { return counter.Add(ctx, 2) }
	wantFew := func(command string, work func()) {
		if sent := calls(command, work, s)[0]; sent == 0 || sent > 300 {
			t.Errorf("there were %d calls of %s", sent, command)
		}
	}

	wantFew("evalsha", func() {
		values := together(100, 10, func(caller int) int64 {
			if caller%2 == 0 {
				return a.Incr(ctx, "views").Val()
			} else if err := add(caller); err != nil {
				t.Error(err)
			}
			return 0
		})
		if slices.Sort(values); len(slices.Compact(values)) != 501 {
			t.Error("two plain callers got one value")
		}
	})
	if err := counter.number.Split(ctx, "1", []string{"a" + rule.PartMark + "1", "b" + rule.PartMark + "1"}); err != nil {
		t.Fatal(err)
	}
	wantFew("evalsha", func() {
		if err := errors.Join(together(100, 10, add)...); err != nil {
			t.Error(err)
		}
	})
	if value, err := counter.Value(ctx); value != 3500 || err != nil {
		t.Errorf("the value is %d, %v", value, err)
	}
}

func TestRefusedBatchIsSentSingly(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, ctx := attach(t, plain(s), Options{}), t.Context()
	for _, key := range []string{"full", "list", "huge"} {
		obey(t, a, mergeRule(key, 50*time.Millisecond), a)
	}
	s.Do("SET full %d", int64(math.MaxInt64-30))
	s.Do("RPUSH list x")
	outcomes := map[string]int{}
	for _, key := range []string{"full", "list", "huge"} {
		delta := map[string]int64{"full": 1, "list": 1, "huge": math.MaxInt64 / 4}[key]
		for _, err := range together(50, 1, func(int) error { return a.IncrBy(ctx, key, delta).Err() }) {
			outcomes[fmt.Sprintf("%s %.13v", key, err)]++
		}
	}
	if got, want := fmt.Sprint(outcomes), "map[full <nil>:30 full ERR increment:20 huge <nil>:4 huge ERR increment:46 list WRONGTYPE Ope:50]"; got != want {
		t.Errorf("the outcomes are %s, want %s", got, want)
	}
	s.Do("SET full %d", int64(math.MaxInt64-30))
	errs := together(50, 1, func(int) error { return a.heat.Counter("full").Add(ctx, 1) })
	if failed := slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(failed) != 20 {
		t.Errorf("a Counter with room for 30 of 50 gave %v", failed)
	}
	if err := a.Do(ctx, "INCRBY", "full", "-01").Err(); err == nil {
		t.Error("a number that the server refuses was taken")
	}
}

func TestMergedWriteIsNeverSentTwice(t *testing.T) {
	t.Parallel()
	for _, cluster := range []bool{false, true} {
		s := testserver.Start(t)
		if cluster {
			s = testserver.StartCluster(t, 1, 0)[0]
		}
		var loses atomic.Bool
		dial := losing("incrby", &loses)
		var rdb redis.UniversalClient = redis.NewClient(&redis.Options{Addr: s.Addr, Dialer: dial})
		if cluster {
			_ = rdb.Close()
			rdb = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.Addr}, Dialer: dial})
		}
		a := attach(t, rdb, Options{})
		obey(t, a, mergeRule("count", time.Millisecond), a)
		for i, increment := range []func() error{
			func() error { return a.IncrBy(t.Context(), "count", 500).Err() },
			func() error {
				_, err := a.Pipelined(t.Context(), func(pipe redis.Pipeliner) error { return pipe.IncrBy(t.Context(), "count", 500).Err() })
				return err
			},
		} {
			loses.Store(true)
			if err, total := increment(), s.Do("GET count"); err == nil || total != fmt.Sprint(500*(i+1)) {
				t.Errorf("cluster %v, way %d: a lost reply gave %v, and the total %s", cluster, i, err, total)
			}
		}
	}
}

// losing dials connections that, once told to, hang up in place of the reply to the next such command.
func losing(command string, loses *atomic.Bool) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&net.Dialer{}).DialContext(ctx, network, addr)
		return &losingConn{Conn: conn, command: command, loses: loses}, err
	}
}

type losingConn struct {
	net.Conn
	command string
	loses   *atomic.Bool
	losing  bool
}

func (c *losingConn) Write(p []byte) (int, error) {
	c.losing = bytes.Contains(p, []byte(c.command)) && c.loses.Swap(false)
	return c.Conn.Write(p)
}

func (c *losingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.losing {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}

// gate holds each merged command until the test lets it go.
type gate struct{ arrived, open chan struct{} }

func (gate) DialHook(next redis.DialHook) redis.DialHook { return next }
func (gate) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (g gate) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "incrby" {
			g.arrived <- struct{}{}
			select {
			case <-g.open:
			case <-ctx.Done():
			}
		}
		return next(ctx, cmd)
	}
}

func TestCancelledCallerHarmsNoOther(t *testing.T) {
	t.Parallel()
	s, g := testserver.Start(t), gate{make(chan struct{}, 10), make(chan struct{})}
	a := attach(t, plain(s), Options{})
	a.AddHook(g)
	obey(t, a, mergeRule("count", rule.MaxWindow), a)
	eventually(t, "the new chain follows rules", func() bool { return a.heat.router.hookAddedLater.Load() && !a.heat.router.rebuilt.Load() })
	start := func(delta int64) (result chan *redis.IntCmd, cancel func()) {
		ctx, cancel := context.WithCancel(t.Context())
		result = make(chan *redis.IntCmd, 1)
		go func() { result <- a.IncrBy(ctx, "count", delta) }()
		return result, cancel
	}
	// The first is on its way when it is cancelled.
	sent, cancelSent := start(1)
	<-g.arrived
	cancelSent()
	// The second begins a batch, and is cancelled in its window or soon after.
	leader, cancelLeader := start(10)
	merger := a.heat.engine.Rules.MergerOf(a.heat.engine.Keys.Table()["count"])
	eventually(t, "it has begun", func() bool { return merger.Waiting() > 0 || len(g.arrived) > 0 })
	other, cancelOther := start(100)
	defer cancelOther()
	cancelLeader()
	for _, cmd := range []*redis.IntCmd{<-sent, <-leader} {
		if !errors.Is(cmd.Err(), context.Canceled) {
			t.Errorf("a cancelled caller got %v", cmd)
		}
	}
	close(g.open)
	if cmd := <-other; cmd.Err() != nil || cmd.Val() < 100 {
		t.Errorf("the other caller got %v", cmd)
	}
	eventually(t, "the one that was sent is counted once", func() bool { return slices.Contains([]string{"101", "111"}, s.Do("GET count")) })
}

func TestPipelineMergesOnlyWhatItCannotTellFromItsOwnOrder(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a, ctx := attach(t, plain(s), Options{}), t.Context()
	obey(t, a, mergeRule("n", time.Millisecond), a)
	for _, c := range []struct {
		commands, want string
		merged         int64
	}{
		{"INCR n, SET other 1, INCR n, INCR n, GET other", "1 OK 2 3 1", 1},
		{"INCR n, GET n, INCR n", "1 1 2", 0},
		{"INCR n, DECR n, INCR n", "1 0 1", 0},
		{"INCR n, DEL other n, INCR n", "1 1 1", 0},
		{"INCR n, EVAL return(redis.call('GET','n')) 0, INCR n", "1 1 2", 0},
		{"INCR n, GET absent, INCR n", "1 <nil> 2", 1},
	} {
		s.Do("FLUSHALL")
		var (
			values []string
			err    error
		)
		sent := calls("incrby", func() {
			pipe := a.Pipeline()
			for command := range strings.SplitSeq(c.commands, ", ") {
				var args []any
				for word := range strings.FieldsSeq(command) {
					args = append(args, word)
				}
				pipe.Do(ctx, args...)
			}
			var cmds []redis.Cmder
			cmds, err = pipe.Exec(ctx)
			for _, cmd := range cmds {
				values = append(values, fmt.Sprint(cmd.(*redis.Cmd).Val()))
			}
		}, s)[0]
		if got := strings.Join(values, " "); got != c.want || sent != c.merged || errors.Is(err, redis.Nil) != strings.Contains(c.want, "nil") {
			t.Errorf("%s gave %s and %v with %d merged commands, want %s with %d", c.commands, got, err, sent, c.want, c.merged)
		}
	}
}

// BenchmarkMerge has 500 goroutines increment one key, in turns without and with the rule.
func BenchmarkMerge(b *testing.B) {
	const callers, times = 500, 200
	s := testserver.Start(b)
	a := attach(b, plain(s), Options{})
	obey(b, a, mergeRule("merged", 2*time.Millisecond), a)
	run := func(key string) (seconds, commands float64) {
		s.Do("DEL %s", key)
		began, before := time.Now(), s.Info().Commands
		additions := together(callers, times, func(int) addition { return addition{1, a.Incr(b.Context(), key).Val()} })
		seconds, commands = time.Since(began).Seconds(), float64(s.Info().Commands-before)
		total, _ := a.Get(b.Context(), key).Int64()
		wantSerial(b, additions, total)
		return seconds, commands
	}
	var plainSeconds, mergedSeconds, commands float64
	for b.Loop() {
		seconds, _ := run("plain")
		plainSeconds += seconds
		seconds, sent := run("merged")
		mergedSeconds, commands = mergedSeconds+seconds, commands+sent
	}
	increments := float64(b.N * callers * times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(increments/commands, "increments/command")
	b.ReportMetric(increments/mergedSeconds, "increments/s")
	b.ReportMetric(plainSeconds/mergedSeconds, "times-the-throughput")
}
