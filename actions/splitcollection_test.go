package actions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/client"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func (r *rig) fillSet(key string, members int) {
	for first := 0; first < members; first += 10_000 {
		var batch []string
		for member := first; member < min(first+10_000, members); member++ {
			batch = append(batch, "user:"+strconv.Itoa(member))
		}
		r.check(r.rdb.SAdd(r.t.Context(), key, batch).Err())
	}
}

// wantParts checks that each member of the original is in its own part, and in no other.
func (r *rig) wantParts(key string, count int) {
	r.t.Helper()
	left := r.rdb.SMembersMap(r.t.Context(), key).Val()
	for at, name := range split.Shards(key, count) {
		for _, member := range r.rdb.SMembers(r.t.Context(), name).Val() {
			if _, found := left[member]; !found || split.ShardOf(member, count) != at {
				r.t.Fatalf("%s should not have %q", name, member)
			}
			delete(left, member)
		}
	}
	if len(left) > 0 || r.rdb.SCard(r.t.Context(), key).Val() == 0 {
		r.t.Fatalf("the parts lack %d members", len(left))
	}
}

func TestCollectionsAreCopiedIntoTheLibrarysLayout(t *testing.T) {
	r := onCluster(t, 3, 0)
	r.fillSet("{star}:fans", 3000)
	fields := map[string]string{"": "", "a\x00": "\xff", "big": strings.Repeat("x", 300_000), "1": "2"}
	r.check(r.rdb.HSet(t.Context(), "catalogue", fields).Err())
	before := r.contents()
	var progress []int
	r.Progress = func(_ string, done, _ int) { progress = append(progress, done) }
	_, heat := r.attach(client.Options{})

	r.force(ask(Split, "{star}:fans"))
	r.wantParts("{star}:fans", 8)
	set, _ := heat.Set("{star}:fans", 8)
	found, _ := set.Contains(t.Context(), "user:2999")
	if !found || len(progress) < 5 || !slices.IsSorted(progress) || progress[len(progress)-1] != 3000 {
		t.Errorf("the member is found: %v, after the progress %v", found, progress)
	}
	r.wantGuard(ask(Split, "{star}:fans"), Refusal, "foreign-key", "exist already")

	r.force(ask(Split, "catalogue", "count=3"))
	hash, _ := heat.Hash("catalogue", 3)
	if all, err := hash.All(t.Context()); !maps.Equal(all, fields) {
		t.Errorf("the parts have %d fields: %v", len(all), err)
	}
	r.check(r.rdb.Rename(t.Context(), "catalogue", "{catalogue}away").Err())
	r.wantGuard(undo, Refusal, "missing-key", "the only copy")
	r.check(r.rdb.Rename(t.Context(), "{catalogue}away", "catalogue").Err())
	for range 2 {
		r.wantGuard(undo, Risk, "parts-in-use", "are deleted")
		r.force(undo)
	}
	if after := r.contents(); !slices.Equal(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))) {
		t.Errorf("%d keys are left", len(after))
	}
}

func TestCollectionThatIsBeingWrittenIsNotSplit(t *testing.T) {
	r := onServer(t)
	r.fillSet("busy", 10)
	r.fillSet("rare", 3000)
	r.servers[0].Drive(1000, cmd("SADD", "busy", "x"))
	r.watch(sees("busy"))
	r.wantGuard(ask(Split, "busy"), Refusal, "being-written", "Stop its writers")

	// One write, too rare for any sample, that leaves the size as it was.
	plan := r.plan(ask(Split, "rare"))
	r.Progress = func(string, int, int) {
		if r.rdb.SRem(t.Context(), "rare", "user:1").Val() == 1 {
			r.rdb.SAdd(t.Context(), "rare", "other")
		}
	}
	_, err := r.Apply(t.Context(), plan, true)
	if !errors.Is(err, errWritten) || errors.Is(err, ErrUnknown) || len(r.contents()) != 2 {
		t.Errorf("the error is %v, and %d keys are left", err, len(r.contents()))
	}
}

func TestCollectionIsNotSplitForARing(t *testing.T) {
	r := onServer(t)
	r.fillSet("fans", 10)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": r.servers[0].Addr, "b": testserver.Start(t).Addr}})
	defer ring.Close()
	heat, err := client.Attach(ring, client.Options{App: "feed"})
	r.check(err)
	defer heat.Close()
	testserver.Eventually(t, "the ring answers", func() bool { return r.plan(ask(Split, "fans")).Level() == Refusal })
	r.wantGuard(ask(Split, "fans"), Refusal, "no-other-primary", "is used by feed/")
}

func TestInterruptedCopyIsFinishedFromTheOriginalAsItIsNow(t *testing.T) {
	s := behindFaultProxy(onCluster(t, 3, 0))
	s.fillSet("fans", 1200)
	for _, f := range []fault{killedAfter, replyLost} {
		for step, injected := 1, true; injected; step++ {
			s.Journal.Dir = t.TempDir()
			injected = s.applyWithFault(ask(Split, "fans", "count=2"), f, step)
			if injected {
				s.rdb.SPopN(t.Context(), "fans", 20)
				s.force(Request{Action: Finish})
			}
			s.wantParts("fans", 2)
			s.force(undo)
			if len(s.contents()) != 1 || !injected && step < 4 {
				t.Fatalf("%s step %d leaves %d keys", f, step, len(s.contents()))
			}
		}
	}
}

// BenchmarkSplitSet has the servers' slow logs say how long the longest command held any of them.
func BenchmarkSplitSet(b *testing.B) {
	r := rigOn(b, testserver.StartCluster(b, 3, 0, "slowlog-log-slower-than 200", "slowlog-max-len 100000")...)
	r.fillSet("fans", 1_000_000)
	longest := redis.SlowLog{Args: []string{"none"}}
	var copying time.Duration
	watched := func(request Request) {
		for _, s := range r.servers {
			s.Do("SLOWLOG RESET")
		}
		r.force(request)
		for _, s := range r.servers {
			for _, entry := range s.Admin.SlowLogGet(context.Background(), -1).Val() {
				if entry.Duration > longest.Duration {
					longest = entry
				}
			}
		}
	}
	for b.Loop() {
		began := time.Now()
		watched(ask(Split, "fans"))
		copying += time.Since(began)
		r.wantParts("fans", 8)
		watched(undo)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(copying.Seconds()/float64(b.N), "s/copy")
	b.ReportMetric(longest.Duration.Seconds()*1000, fmt.Sprint("ms-longest-", longest.Args[0]))
}
