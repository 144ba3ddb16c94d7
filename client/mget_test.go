package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func splitRule(key string) rule.Rule {
	r := testrule.New(rule.Cache, key, long)
	r.SplitMGet = true
	return r
}

// lookups returns how many keys the server looks up while work runs.
func lookups(s *testserver.Server, work func()) int64 {
	before := s.Info()
	work()
	after := s.Info()
	return after.Hits + after.Misses - before.Hits - before.Misses
}

func TestMGetLeavesOutACachedKeyOnlyIfTheRuleSaysSo(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t, limitedUser(noTracking))
	s.Do("MSET split 1 whole 2 other 3")
	ctx, a := t.Context(), attach(t, asLimitedUser(s), Options{})
	obey(t, s.Admin, splitRule("split"), a)
	obey(t, s.Admin, splitRule("absent"), a)
	obey(t, s.Admin, testrule.New(rule.Cache, "whole", long), a)
	for keys, wantLookups := range map[string]int64{"other split whole absent": 2, "whole other": 2, "split absent split": 0, "split whole": 1} {
		eventually(t, "MGET "+keys+" looks up only the other keys", func() bool {
			var single, piped *redis.SliceCmd
			got := lookups(s, func() {
				single = a.MGet(ctx, strings.Fields(keys)...)
				pipe := a.Pipeline()
				piped = pipe.MGet(ctx, strings.Fields(keys)...)
				_, _ = pipe.Exec(ctx)
			})
			if want := "mget " + keys + ": " + s.Do("MGET %s", keys); single.String() != want || piped.String() != want {
				t.Fatalf("it gave %v and %v, want %s", single, piped, want)
			}
			return got == 2*wantLookups
		})
	}
}

func TestSplitMGetAnswersAsAWholeOneDoes(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 2, 0)
	shards := map[string]string{"a": testserver.Start(t).Addr, "b": testserver.Start(t).Addr}
	for name, connect := range map[string]func() redis.UniversalClient{
		"standalone": func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: shards["a"]}) },
		"cluster":    func() redis.UniversalClient { return plainCluster(t, servers) },
		"ring":       func() redis.UniversalClient { return redis.NewRing(&redis.RingOptions{Addrs: shards}) },
	} {
		ctx, a, reference := t.Context(), attach(t, connect(), Options{}), connect()
		keys := []string{"{a}1" + name, "{a}2" + name, "{a}3" + name, "{b}1" + name, "{c}1" + name, "{d}1" + name}
		for _, key := range []string{keys[0], keys[1], keys[3]} {
			obey(t, reference, splitRule(key), a)
		}
		random := rand.New(rand.NewPCG(1, 0))
		pick := func() string { return keys[min(random.IntN(len(keys)), random.IntN(len(keys)))] }
		run := func(rdb redis.UniversalClient, form int, args []any) string {
			pipe := rdb.Pipeline()
			cmds := []redis.Cmder{redis.NewSliceCmd(ctx, args...), redis.NewCmd(ctx, args...), redis.NewStringSliceCmd(ctx, args...)}
			cmd := cmds[form%len(cmds)]
			if form < len(cmds) {
				return fmt.Sprint(rdb.Process(ctx, cmd), cmd)
			}
			_ = pipe.Process(ctx, cmd)
			_, err := pipe.Exec(ctx)
			return fmt.Sprint(err, cmd)
		}
		for round := range 400 {
			switch random.IntN(12) {
			case 0:
				a.Set(ctx, pick(), round, 0)
			case 1:
				a.Del(ctx, pick())
			}
			form, args := random.IntN(6), []any{"mget", pick(), []byte(pick()), pick()}[:3+random.IntN(2)]
			if got, want := run(a, form, args), run(reference, form, args); got != want {
				t.Fatalf("%s, in form %d: got %s, want %s", name, form, got, want)
			}
		}
		if replies, _ := a.heat.engine.Reads.CacheSize(); replies == 0 {
			t.Errorf("%s: nothing was cached", name)
		}
		_ = reference.Close()
	}
}

func TestMGetAfterAWriteInItsPipelineSeesThatWrite(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("MSET split old other 1")
	ctx, a := t.Context(), attach(t, plain(s), Options{})
	obey(t, s.Admin, splitRule("split"), a)
	eventually(t, "it is cached", func() bool { return lookups(s, func() { a.MGet(ctx, "split", "other") }) == 1 })
	pipe := a.Pipeline()
	pipe.Set(ctx, "split", "new", 0)
	values := pipe.MGet(ctx, "split", "other")
	_, err := pipe.Exec(ctx)
	if got := fmt.Sprint(values.Val()); got != "[new 1]" || err != nil {
		t.Errorf("it gave %s, %v", got, err)
	}
}

// decoder is a hook that changes the values of an MGET.
type decoder struct{}

func (decoder) DialHook(next redis.DialHook) redis.DialHook { return next }
func (decoder) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (decoder) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if mget, ok := cmd.(*redis.SliceCmd); ok {
			for i, value := range mget.Val() {
				mget.Val()[i] = strings.ToUpper(fmt.Sprint(value))
			}
		}
		return err
	}
}

func TestLaterHookSeesTheRestOfASplitMGet(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("MSET split a other b")
	a := attach(t, plain(s), Options{})
	a.AddHook(decoder{})
	obey(t, s.Admin, splitRule("split"), a)
	eventually(t, "it is cached", func() bool {
		return lookups(s, func() {
			if got := fmt.Sprint(a.MGet(t.Context(), "split", "other").Val()); got != "[A B]" {
				t.Fatalf("it gave %s", got)
			}
		}) == 1
	})
}
