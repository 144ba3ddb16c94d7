package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// doer is a client or a pipeline.
type doer interface {
	redis.Cmdable
	Do(ctx context.Context, args ...any) *redis.Cmd
}

// step is one command. m and n are small, so that members and ranges often meet.
type step func(ctx context.Context, c doer, key, m string, n int64) redis.Cmder

// stepsByType holds each type's writes, then its reads.
func stepsByType() [][2][]step {
	type (
		x = context.Context
		r = redis.Cmder
	)
	byScore, byLex := &redis.ZRangeBy{Min: "0", Max: "(2"}, &redis.ZRangeBy{Min: "-", Max: "[b"}
	return [][2][]step{{{
		func(x x, c doer, k, m string, n int64) r { return c.Set(x, k, strings.Repeat(m, int(n)), 0) },
		func(x x, c doer, k, m string, _ int64) r { return c.Append(x, k, m+"\xff") },
	}, {
		func(x x, c doer, k, _ string, _ int64) r { return c.Get(x, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.Do(x, "GET", k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.Do(x, "get", k, "too many") },
		func(x x, c doer, k, _ string, _ int64) r { return c.MGet(x, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.Exists(x, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.Exists(x, k, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.StrLen(x, k) },
		func(x x, c doer, k, _ string, n int64) r { return c.GetRange(x, k, 1, n) },
		func(x x, c doer, k, _ string, n int64) r { return c.GetBit(x, k, n) },
		func(x x, c doer, k, _ string, _ int64) r { return c.BitCount(x, k, nil) },
	}}, {{
		func(x x, c doer, k, m string, n int64) r { return c.HSet(x, k, m, strings.Repeat("v", int(n))) },
		func(x x, c doer, k, m string, _ int64) r { return c.HDel(x, k, m) },
	}, {
		func(x x, c doer, k, m string, _ int64) r { return c.HGet(x, k, m) },
		func(x x, c doer, k, m string, _ int64) r { return c.HMGet(x, k, m, "b") },
		func(x x, c doer, k, m string, _ int64) r { return c.HMGet(x, k, m+"b") },
		func(x x, c doer, k, _ string, _ int64) r { return c.HGetAll(x, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.Do(x, "hgetall", k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.HKeys(x, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.HVals(x, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.HLen(x, k) },
		func(x x, c doer, k, m string, _ int64) r { return c.HExists(x, k, m) },
		func(x x, c doer, k, m string, _ int64) r { return c.HStrLen(x, k, m) },
	}}, {{
		func(x x, c doer, k, m string, _ int64) r { return c.RPush(x, k, m, "") },
		func(x x, c doer, k, _ string, _ int64) r { return c.LPop(x, k) },
	}, {
		func(x x, c doer, k, _ string, n int64) r { return c.LRange(x, k, 0, n-1) },
		func(x x, c doer, k, _ string, n int64) r { return c.LIndex(x, k, n) },
		func(x x, c doer, k, _ string, _ int64) r { return c.LLen(x, k) },
		func(x x, c doer, k, m string, _ int64) r { return c.LPos(x, k, m, redis.LPosArgs{}) },
		func(x x, c doer, k, m string, n int64) r { return c.LPosCount(x, k, m, n, redis.LPosArgs{}) },
	}}, {{
		func(x x, c doer, k, m string, _ int64) r { return c.SAdd(x, k, m) },
		func(x x, c doer, k, m string, _ int64) r { return c.SRem(x, k, m) },
	}, {
		func(x x, c doer, k, _ string, _ int64) r { return c.SMembers(x, k) },
		func(x x, c doer, k, _ string, _ int64) r { return c.SMembersMap(x, k) },
		func(x x, c doer, k, m string, _ int64) r { return c.SIsMember(x, k, m) },
		func(x x, c doer, k, m string, _ int64) r { return c.SMIsMember(x, k, m, "b") },
		func(x x, c doer, k, _ string, _ int64) r { return c.SCard(x, k) },
	}}, {{
		func(x x, c doer, k, m string, n int64) r {
			return c.ZAdd(x, k, redis.Z{Member: m, Score: float64(n) / 2})
		},
		func(x x, c doer, k, m string, _ int64) r { return c.ZRem(x, k, m) },
	}, {
		func(x x, c doer, k, _ string, n int64) r { return c.ZRange(x, k, 0, n-1) },
		func(x x, c doer, k, _ string, n int64) r { return c.ZRevRangeWithScores(x, k, 0, n) },
		func(x x, c doer, k, _ string, n int64) r { return c.Do(x, "zrange", k, 0, n, "withscores") },
		func(x x, c doer, k, _ string, _ int64) r { return c.ZRangeByScore(x, k, byScore) },
		func(x x, c doer, k, _ string, _ int64) r { return c.ZRevRangeByScoreWithScores(x, k, byScore) },
		func(x x, c doer, k, _ string, _ int64) r { return c.ZRangeByLex(x, k, byLex) },
		func(x x, c doer, k, m string, _ int64) r { return c.ZScore(x, k, m) },
		func(x x, c doer, k, m string, _ int64) r { return c.ZMScore(x, k, m, "b") },
		func(x x, c doer, k, m string, _ int64) r { return c.ZRank(x, k, m) },
		func(x x, c doer, k, m string, _ int64) r { return c.ZRankWithScore(x, k, m) },
		func(x x, c doer, k, m string, _ int64) r { return c.ZRevRank(x, k, m) },
		func(x x, c doer, k, _ string, _ int64) r { return c.ZCard(x, k) },
		func(x x, c doer, k, m string, _ int64) r { return c.ZCount(x, k, "0", m) },
		func(x x, c doer, k, _ string, _ int64) r { return c.ZLexCount(x, k, "-", "+") },
	}}}
}

func outcome(cmd redis.Cmder) string {
	value := sharedReplyOf(cmd).value
	if members, unordered := value.([]string); unordered && cmd.Name() == "smembers" {
		slices.Sort(members)
	}
	return fmt.Sprintf("%v: %#v, %v, nil %v", cmd.Args(), value, cmd.Err(), cmd.Err() == redis.Nil) //nolint:errorlint // callers compare so
}

func TestRepliesAreThoseOfPlainGoRedis(t *testing.T) {
	t.Parallel()
	const stale, key = 100 * time.Millisecond, "hot"
	for seed, r := range []rule.Rule{
		testrule.New(rule.Cache, key, long), testrule.Copies(key, stale, 2), testrule.New(rule.ReplicaReads, key, stale), limitRule(key, 1e9),
	} {
		t.Run(string(r.Kind), func(t *testing.T) {
			t.Parallel()
			ctx, random, protocol := t.Context(), rand.New(rand.NewPCG(uint64(seed), 0)), 2+seed/2%2
			servers, other := testserver.StartCluster(t, 2, 2), testserver.Start(t)
			a := attach(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{servers[0].Addr}, Protocol: protocol}), Options{Accept: everyKind})
			reference := redis.NewClient(&redis.Options{Addr: other.Addr, Protocol: protocol})
			defer reference.Close()
			obey(t, plainCluster(t, servers), r, a)

			// compare runs the steps on both clients, singly or as one pipeline.
			compare := func(pipelined bool, steps ...step) {
				var outcomes [2][]string
				args := random.Uint64()
				for i, client := range []redis.UniversalClient{a, reference} {
					to, pipe, same := doer(client), client.Pipeline(), rand.New(rand.NewPCG(args, 0))
					if pipelined {
						to = pipe
					}
					var cmds []redis.Cmder
					for _, step := range steps {
						cmds = append(cmds, step(ctx, to, key, string(rune('a'+same.IntN(3))), same.Int64N(4)))
					}
					_, err := pipe.Exec(ctx)
					for _, cmd := range cmds {
						outcomes[i] = append(outcomes[i], outcome(cmd))
					}
					outcomes[i] = append(outcomes[i], fmt.Sprint("failed: ", err != nil))
				}
				if !slices.Equal(outcomes[0], outcomes[1]) {
					t.Fatalf("with the rule:\n%s\nwithout:\n%s", strings.Join(outcomes[0], "\n"), strings.Join(outcomes[1], "\n"))
				}
			}
			pick := func(from []step, count int) (steps []step) {
				for range count {
					steps = append(steps, from[random.IntN(len(from))])
				}
				return steps
			}
			types, reads := stepsByType(), 0
			remove := func(ctx context.Context, c doer, key, _ string, _ int64) redis.Cmder { return c.Del(ctx, key) }
			for round := range 15 {
				own, wrong := types[round%len(types)], types[random.IntN(len(types))]
				compare(false, append([]step{remove}, pick(own[1], 3)...)...)
				killTrackingConnections(servers[testrule.Primary(key, 2)])
				compare(random.IntN(2) == 0, pick(slices.Concat(own[0], own[0], own[1][:3], own[0][:1]), 12)...)
				// A writer reads the original for one bound.
				for began := time.Now(); time.Since(began) < 2*stale; reads += 6 {
					compare(random.IntN(2) == 0, append(pick(own[1], 5), pick(wrong[1], 1)...)...)
				}
			}
			var elsewhere int64
			for i, s := range servers {
				if i != testrule.Primary(key, 2) {
					elsewhere += s.Info().Hits
				}
			}
			local, _ := a.heat.engine.Reads.CacheSize()
			if t.Logf("of %d reads, %d were on other nodes", reads, elsewhere); elsewhere < 100 && local == 0 {
				t.Error("the rule did nothing")
			}
		})
	}
}
