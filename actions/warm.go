package actions

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

// overrun is how long after an event's end its keys still live.
const overrun = 5 * time.Minute

// Event is a time of known demand for some keys.
type Event struct {
	Keys       []string
	Start, End time.Time
	// Unusable has a sentence on each line of the list that gave no key.
	Unusable []string
}

// Warming has the settings of keyheat warm. The jitter keeps the keys from expiring all at once.
func Warming() Remedy {
	return Remedy{Action: Warm, Settings: []*Setting{staleSetting, jitterSetting}, defaults: Settings{Stale: 10 * time.Second, Jitter: 10 * time.Minute}}
}

// Check says why the times will not do.
func (e *Event) Check(now time.Time) error {
	switch {
	case !e.End.After(e.Start) || e.End.Sub(now) < time.Second:
		return fmt.Errorf("the end, %s, must be after the start and in the future", clock(e.End))
	case e.End.Sub(now) > longestLease:
		return fmt.Errorf("the end, %s, must be within %s", clock(e.End), units.Duration(longestLease))
	}
	return nil
}

func (d *draft) planWarming(ctx context.Context) error {
	event := &d.Request.Event
	if err := event.Check(time.Now()); err != nil {
		return err
	}
	d.Title = fmt.Sprintf("Warm %s for %s to %s", units.Of(len(event.Keys), "key"), clock(event.Start), clock(event.End))
	for _, line := range event.Unusable {
		d.object(Warning, "unusable-line", "", "Left out: %s.", line)
	}
	subjects, err := d.examine(ctx, event.Keys...)
	if err != nil || d.refused() {
		return err
	}
	for _, s := range subjects {
		if d.guardSubject(s); d.refused() {
			return nil
		}
	}
	d.say("keys", "%d in db %d on %s", len(subjects), d.site.db, d.site.target.Addr)
	d.extendExpiring(subjects)
	d.guardUse(staleHarm, subjects...)
	d.guardSize(subjects...)
	d.sayAudience(ctx, rule.Cache, nil)
	return d.publishLoads(ctx, subjects)
}

func (d *draft) extendExpiring(subjects []*subject) {
	var (
		missing, expiring, unplanned []string
		bytes                        snapshot.Number
	)
	end, confirmed := d.Request.Event.End, d.choices.expiring != nil
	if !confirmed {
		d.choices.expiring = map[string]bool{}
	}
	for _, s := range subjects {
		bytes += s.bytes
		switch {
		case s.missing():
			missing = append(missing, brief(s.key))
		case !s.expires() || s.ttl() >= time.Until(end):
		case confirmed && !d.choices.expiring[s.key]:
			unplanned = append(unplanned, brief(s.key))
		default:
			d.choices.expiring[s.key] = true
			expiring = append(expiring, fmt.Sprintf("%s, in %s", brief(s.key), units.Duration(s.ttl())))
			to := end.Add(s.node.ahead + overrun + d.jitterFor(s.key, time.Until(end)))
			d.change.Expiries = append(d.change.Expiries, journal.Expiry{Key: []byte(s.key), FromMs: s.expiryMs, ToMs: to.UnixMilli()})
		}
	}
	if len(unplanned) > 0 {
		d.notes = append(d.notes, "Not extended, since the plan did not list them, but now due to expire before the end: "+some(unplanned)+". Warm again to extend them.")
	}
	if len(missing) > 0 {
		d.object(Warning, "missing-key", "Have the application fill them before the start; the library's loaders fill their own.", "Missing: %s.", units.Of(len(missing), "key"))
	}
	for _, name := range missing {
		d.say("missing", "%s", name)
	}
	for _, name := range expiring {
		d.say("expiring", "%s", name)
	}
	if len(expiring) == 0 {
		d.say("TTLs", "no key would expire before the end")
	} else {
		d.say("TTLs", "extended on %s to %s past the end, and up to %s more at random", units.Of(len(expiring), "key"), units.Exact(overrun), jitterSetting.Get(&d.Request.Settings))
	}
	d.say("memory", "%s in each instance", units.Bytes(bytes))
}

// publishLoads has the keys loaded in the last half of a bound before the start,
// so that each is still good when it comes.
func (d *draft) publishLoads(ctx context.Context, subjects []*subject) error {
	event, now, lead := &d.Request.Event, d.serverNow(ctx), d.Request.Stale/2
	loadBy := now.Add(max(time.Until(event.Start), lead))
	rules := make([]*rule.Rule, len(subjects))
	for i, s := range subjects {
		r := d.newRule(ctx, rule.Cache, s)
		// An application looks at its rules once a second.
		r.StartsMs, r.ExpiresMs, r.Before = loadBy.Add(-max(lead, 1500*time.Millisecond)).UnixMilli(), now.Add(time.Until(event.End)).UnixMilli(), nil
		if slices.Contains([]string{"string", "hash", "set", "list", "zset", "none"}, s.keyType) {
			r.Load = &rule.Load{Type: s.keyType, ByMs: loadBy.UnixMilli()}
		}
		rules[i] = r
	}
	book, err := d.stored(ctx, rules...)
	if err != nil {
		return err
	}
	var renewed, bridged []string
	for _, r := range rules {
		// A key that is cached now must not be left uncovered until the start.
		if old := book[r.Place()]; old.InForce(now.UnixMilli()) {
			name := brief(string(r.Key))
			renewed = append(renewed, name)
			if old.ExpiresMs < r.StartsMs || r.ExpiresMs < old.StartsMs {
				bridged = append(bridged, name)
			}
			r.StartsMs, r.ExpiresMs, r.StaleMs = min(r.StartsMs, old.StartsMs), max(r.ExpiresMs, old.ExpiresMs), min(r.StaleMs, old.StaleMs)
		}
	}
	if len(renewed) > 0 {
		d.say("renews", "the cache rule on %s, from the earlier start to the later end, with the shorter bound", some(renewed))
	}
	if len(bridged) > 0 {
		d.object(Risk, "other-rule", "Withdraw that rule first, or warm when it has ended.",
			"A key has one cache rule, and there is one for another time on %s: reads would be stale between the two times as well.", some(bridged))
	}
	d.revise(ctx, book, rules...)
	d.say("relief", "each instance loads the keys in the %s before the start, and then reads each once in %s", units.Exact(lead), units.Exact(d.Request.Stale))
	d.say("staleness", "reads may be %s old, from then until the end", units.Exact(d.Request.Stale))
	d.say("expires", "the rules at %s, even if keyheat has gone; the TTLs stay until they are undone", clock(event.End))
	return nil
}
