package client

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/keyheat/keyheat/internal/testkit/testseed"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func TestSplitCollectionsAnswerAsPlainOnesDo(t *testing.T) {
	t.Parallel()
	a, ctx := attach(t, plainCluster(t, testserver.StartCluster(t, 3, 0)), Options{}), t.Context()
	round, names := 0, rapid.SliceOfN(rapid.SampledFrom([]string{"", "1", "01", "a", "b", "c", "{d}", "\xff\x00"}), 1, 4)
	testseed.Check(t, func(t *rapid.T) {
		round++
		s, h, parts := fmt.Sprint("{tag}set", round), fmt.Sprint("hash", round), rapid.IntRange(2, 9).Draw(t, "parts")
		set, _ := a.heat.Set(s, parts)
		hash, _ := a.heat.Hash(h, parts)
		same := func(got, want string) {
			if t.Helper(); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		show := fmt.Sprintln
		for _, m := range rapid.SliceOfN(names, 1, 4).Draw(t, "steps") {
			if rapid.Bool().Draw(t, "removes") {
				same(show(set.Remove(ctx, m[0], m[1:]...)), show(a.SRem(ctx, s, m).Result()))
				same(show(hash.Delete(ctx, m[0], m[1:]...)), show(a.HDel(ctx, h, m...).Result()))
			} else {
				same(show(set.Add(ctx, m[0], m[1:]...)), show(a.SAdd(ctx, s, m).Result()))
				same(show(hash.Set(ctx, m[0], show(m))), show(a.HSet(ctx, h, m[0], show(m)).Err()))
			}
		}
		one := names.Draw(t, "asked")[0]
		same(show(set.Contains(ctx, one)), show(a.SIsMember(ctx, s, one).Result()))
		same(show(hash.Get(ctx, one)), show(a.HGet(ctx, h, one).Result()))
		same(show(a.HGet(ctx, hash.KeyOf(one), one).Result()), show(a.HGet(ctx, h, one).Result()))
		same(show(set.Len(ctx)), show(a.SCard(ctx, s).Result()))
		same(show(hash.Len(ctx)), show(a.HLen(ctx, h).Result()))
		same(show(hash.All(ctx)), show(a.HGetAll(ctx, h).Result()))
		members, err := set.Members(ctx)
		same(show(slices.Sorted(slices.Values(members)), err), show(slices.Sorted(maps.Keys(a.SMembersMap(ctx, s).Val())), nil))
	})
}

func TestPointOperationsAskOnePartAndPartsAreSpread(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 0)
	a, ctx := attach(t, plainCluster(t, servers), Options{}), t.Context()
	set, _ := a.heat.Set("{star}:followers", 6)
	added := calls("sadd", func() {
		check(t, errors.Join(together(600, 1, func(member int) error { _, err := set.Add(ctx, fmt.Sprint(member)); return err })...))
	}, servers...)
	if added[0]+added[1]+added[2] != 600 || slices.Max(added) > 250 {
		t.Errorf("the nodes took %v", added)
	}

	a.Set(ctx, set.shards.names[3], "text", 0)
	members, err := set.Members(ctx)
	if size, sizeErr := set.Len(ctx); members != nil || size != 0 || !redis.HasErrorPrefix(err, "WRONGTYPE") || sizeErr == nil {
		t.Errorf("a part of the wrong type gave %d members, the size %d, %v and %v", len(members), size, err, sizeErr)
	}
	for _, parts := range []int{-1, 0, 1, 1025} {
		_, err := a.heat.Hash("h", parts)
		wantError(t, err, "2 to 1024 parts")
	}
}
