package actions

import (
	"context"
	"hash/maphash"
	"math/rand/v2"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/units"
)

const (
	// shortestTTL is the least that is not a deletion by another name.
	shortestTTL = time.Second
	// timeToRegret is the least in which a person can notice a mistake and take it back.
	timeToRegret = time.Minute
)

var jitterSeed = maphash.MakeSeed()

// jitterFor is random for each key and plan, and the same when the plan is made again.
func (d *draft) jitterFor(key string, ttl time.Duration) time.Duration {
	most := d.Request.Jitter + time.Duration(d.Request.JitterShare*float64(ttl))
	random := rand.New(rand.NewPCG(maphash.String(jitterSeed, key), maphash.String(jitterSeed, d.choices.id)))
	return time.Duration(random.Float64() * float64(most)).Truncate(time.Millisecond)
}

func (d *draft) planTTL(ctx context.Context, s *subject) error {
	ttl, name := d.Request.TTL, brief(s.key)
	d.Title = "Change the TTL of " + name
	switch {
	case !d.Request.Persist && ttl < shortestTTL:
		d.object(Refusal, "deleting-ttl", "Use 1s or more; to remove the expiry, use --persist, or the TTL none.", "A TTL of %s would delete the key.", units.Exact(ttl))
		return nil
	case s.missing():
		d.object(Refusal, "missing-key", "Check the name and the database.", "%s does not exist in db %d.", name, d.site.db)
		return nil
	case d.Request.Persist && !s.expires():
		d.object(Refusal, "no-change", "", "%s has no expiry already.", name)
		return nil
	}
	d.guardUse(ttlHarm, s)
	expiry := journal.Expiry{Key: []byte(s.key), FromMs: s.expiryMs, ToMs: journal.NoExpiry}
	if !d.Request.Persist {
		ttl += d.jitterFor(s.key, ttl)
		expiry.ToMs = s.node.now().Add(ttl).UnixMilli()
	}
	d.guardUnsplit(ctx, s, expiry.ToMs)
	d.change.Expiries = []journal.Expiry{expiry}

	longer := order(expiry.ToMs) > order(expiry.FromMs)
	switch {
	case d.Request.Persist:
		d.Title = "Remove the expiry of " + name
	case !s.expires():
		d.Title = "Give " + name + " a TTL of " + units.Duration(ttl)
	case longer:
		d.Title = "Extend the TTL of " + name + " to " + units.Duration(ttl)
	default:
		d.Title = "Shorten the TTL of " + name + " to " + units.Duration(ttl)
	}
	d.rests("the action would be: %s", d.Title)
	if d.Request.Persist {
		d.say("expires", "never, unless the application sets a TTL; it takes %s until it is deleted", units.Bytes(s.bytes))
	} else {
		d.say("expires", "the key does, %s after this is applied, at about %s", units.Exact(ttl.Round(time.Second)), clock(time.Now().Add(ttl)))
	}
	if longer {
		d.say("relief", "none now; it puts off the rush of reloads when the key expires")
		d.say("staleness", "an application that counts on the expiry serves the old value for longer")
	} else {
		d.say("relief", "none")
	}
	d.say("lasts", "until it is undone, or the application sets the key's TTL again; it needs no library")
	if !longer && (s.live.hot || s.recent.hot) {
		d.object(Risk, "hot-key-expires", "Cache it (c), which bounds its staleness without that.", "%s is hot, or has a remedy: when it expires, all its readers will miss at once.", name)
	}
	if !s.expires() && ttl < timeToRegret {
		d.object(Risk, "brief-ttl", "Use 1m or more.", "%s has no expiry now, and would be gone before you could undo this.", name)
	} else if !s.expires() {
		d.object(Warning, "first-ttl", "", "%s has no expiry now: if the application cannot make it again, its value will be lost.", name)
	}
	return nil
}
