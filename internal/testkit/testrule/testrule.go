// Package testrule publishes rules for tests, just as the documented rule protocol says.
package testrule

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/slot"
)

var lastRev atomic.Int64

// New returns a rule that outlasts any test.
func New(kind rule.Kind, key string, stale time.Duration) rule.Rule {
	return rule.Rule{
		V: rule.Version, Kind: kind, Key: []byte(key), Rev: lastRev.Add(1),
		ExpiresMs: time.Now().Add(time.Hour).UnixMilli(), StaleMs: stale.Milliseconds(),
	}
}

// Withdrawal returns the revision that ends r.
func Withdrawal(r rule.Rule) rule.Rule {
	r.Rev, r.Withdrawn = lastRev.Add(1), true
	return r
}

// Copies returns a rule with a copy on each primary but the key's own, in a
// cluster whose slots are spread evenly.
func Copies(key string, stale time.Duration, primaries int) rule.Rule {
	r := New(rule.Copies, key, stale)
	taken := map[int]bool{Primary(key, primaries): true}
	for salt := 0; len(taken) < primaries; salt++ {
		name := rule.CopyName(key, salt, fmt.Sprint(r.Rev))
		if !taken[Primary(name, primaries)] {
			taken[Primary(name, primaries)] = true
			r.Copies = append(r.Copies, []byte(name))
		}
	}
	return r
}

// Primary returns the index of the key's primary in a cluster whose slots are spread evenly.
func Primary(key string, primaries int) int { return slot.Of(key) * primaries / slot.Count }

// Store puts the rule in every rule hash.
func Store(t testing.TB, rdb redis.Cmdable, r rule.Rule) {
	t.Helper()
	for i := range rule.HashCount {
		if err := rdb.HSet(t.Context(), rule.DefaultPrefix.Hash(i), r.Field(), r.Encode(), rule.RevField, r.Rev).Err(); err != nil {
			t.Fatal(err)
		}
	}
}

// Announce publishes the rule to the applications that have subscribed.
func Announce(t testing.TB, rdb redis.Cmdable, r rule.Rule) {
	t.Helper()
	if err := rdb.Publish(t.Context(), rule.DefaultPrefix.Control(), rule.Message{Rule: r.Encode()}.Encode()).Err(); err != nil {
		t.Fatal(err)
	}
}

// Publish stores the rule and announces it.
func Publish(t testing.TB, rdb redis.Cmdable, r rule.Rule) {
	t.Helper()
	Store(t, rdb, r)
	Announce(t, rdb, r)
}
