package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

const (
	maxRules = 20_000
	// maxTended is how many rules other than Cache are followed. Each costs the servers commands.
	maxTended = 128
)

// rulebook holds the newest revision of every rule that was heard. A rule that
// has gone from the server may only have been evicted, so it stays here.
type rulebook struct {
	mu       sync.Mutex
	entries  map[string]*entry
	promoted map[string]instant
	changed  chan struct{}
}

type entry struct {
	rule.Rule
	// forgetAtMs is when no earlier revision could still be taken for the rule.
	forgetAtMs int64
	// lease is set while the rule is followed.
	lease *lease
}

// lease is a rule as this process follows it.
type lease struct {
	rule.Rule
	// stale is the rule's bound, within the application's cap.
	stale time.Duration
	stop  context.CancelFunc

	copies   []*replicaKey
	replicas *replicaSet
	limiter  *limiter
	merger   *merger
}

func (b *rulebook) init() {
	b.entries, b.promoted, b.changed = map[string]*entry{}, map[string]instant{}, make(chan struct{}, 1)
}

func (h *Heat) hearRule(text []byte, db int) {
	r, err := rule.Parse(text)
	switch {
	case err != nil && r.ExpiresMs > 0 && r.ExpiresMs < h.clock.unixMs(now()):
		return
	case err != nil:
		h.problems.add("a rule is ignored: %v", err)
		return
	case r.DB != db:
		return
	}
	b := &h.book
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entries[r.Field()]
	if e == nil {
		if len(b.entries) >= maxRules {
			h.problems.add("rules past the first %d are ignored", maxRules)
			return
		}
		e = &entry{}
		b.entries[r.Field()] = e
	}
	e.forgetAtMs = max(e.forgetAtMs, r.ExpiresMs)
	if r.Rev > e.Rev {
		e.Rule = r
		offer(b.changed, struct{}{})
	}
}

func (b *rulebook) promote(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, renewed := b.promoted[key]; renewed || len(b.promoted) < maxPromoted {
		b.promoted[key] = now() + promotedFor
		offer(b.changed, struct{}{})
	}
}

// followed lists the revisions of the rules in force, newest first.
func (b *rulebook) followed() (revs []int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries {
		if e.lease != nil {
			revs = append(revs, e.lease.Rev)
		}
	}
	slices.Sort(revs)
	slices.Reverse(revs)
	return slices.Compact(revs)
}

// keepRules follows the servers' rules until Close.
func (h *Heat) keepRules() {
	if h.servers == nil {
		return
	}
	// No rule is safe to follow until every write will be noticed.
	for h.servers.meterAll(h.ctx) != nil {
		if !sleep(h.ctx, time.Second) {
			return
		}
	}
	defer h.cache.clear()
	defer h.ruled.Store(nil)
	following := map[string]context.CancelFunc{}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for h.followGroups(following); ; {
		select {
		case <-h.book.changed:
		case <-ticker.C:
			h.followGroups(following)
			h.sides.closeIdle()
		case <-h.ctx.Done():
			return
		}
		h.applyRules()
		h.router.refresh()
	}
}

func (h *Heat) followGroups(following map[string]context.CancelFunc) {
	groups := h.servers.groups()
	for id, stop := range following {
		if !slices.ContainsFunc(groups, func(g group) bool { return g.id == id }) {
			stop()
			delete(following, id)
		}
	}
	for _, g := range groups {
		if following[g.id] == nil {
			ctx, stop := context.WithCancel(h.ctx)
			following[g.id] = stop
			h.follow(ctx, g)
		}
	}
}

// applyRules begins and ends leases, and hands the hooks the result.
func (h *Heat) applyRules() {
	b, serverMs := &h.book, h.clock.unixMs(now())
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.promoted, func(_ string, until instant) bool { return now() > until })

	tended := 0
	for field, e := range b.entries {
		if e.lease != nil && (e.lease.Rev != e.Rev || serverMs >= e.ExpiresMs || !h.router.carries(e.Kind)) {
			e.lease.stop()
			e.lease = nil
		}
		if serverMs >= e.forgetAtMs {
			delete(b.entries, field)
		} else if e.lease != nil && e.Kind != rule.Cache {
			tended++
		}
	}
	rules := map[string]keyRules{}
	if !h.router.carries(rule.Cache) {
		clear(b.promoted)
	}
	for key, until := range b.promoted {
		promoted := rule.Rule{Kind: rule.Cache, ExpiresMs: h.clock.unixMs(until)}
		rules[key] = keyRules{cache: &lease{Rule: promoted, stale: min(promotedStale, h.options.MaxStale)}}
	}
	var toLoad []*lease
	for _, e := range b.entries {
		if e.lease == nil && e.InForce(serverMs) && serverMs >= e.StartsMs && h.willFollow(&e.Rule, tended) {
			if e.lease = h.beginLease(e.Rule); e.Kind != rule.Cache {
				tended++
			} else if e.Load != nil && serverMs < e.Load.ByMs {
				toLoad = append(toLoad, e.lease)
			}
		}
		if e.lease != nil {
			rules[string(e.Key)] = rules[string(e.Key)].with(e.lease)
		}
	}
	h.setRuled(rules)
	if len(toLoad) > 0 {
		h.spawn(func() { h.load(toLoad) })
	}
}

func (h *Heat) willFollow(r *rule.Rule, tended int) bool {
	var reason string
	switch {
	case !h.options.accepts(r.Kind) || !h.router.working():
		return false
	case !h.router.carries(r.Kind):
		reason = "it would skip a hook that was added after Attach"
	case h.options.protects(string(r.Key)):
		reason = "the application never lets a rule touch it"
	case r.Kind == rule.Copies && r.Stale() > h.options.MaxStale:
		// Other processes fill the same copies, so the bound cannot be cut short here.
		reason = "the application allows reads only " + h.options.MaxStale.String() + " old"
	case r.Kind != rule.Cache && tended >= maxTended:
		reason = "too many rules are in force"
	default:
		return true
	}
	h.problems.add("the %s rule on %.80s is not followed: %s", r.Kind, escape.Key(string(r.Key)), reason)
	return false
}

func (h *Heat) beginLease(r rule.Rule) *lease {
	ctx, stop := context.WithCancel(h.ctx)
	l := &lease{Rule: r, stale: min(r.Stale(), h.options.MaxStale), stop: stop}
	switch r.Kind {
	case rule.Copies:
		for _, name := range r.Copies {
			l.copies = append(l.copies, &replicaKey{name: string(name)})
		}
	case rule.ReplicaReads:
		l.replicas = &replicaSet{}
		h.spawn(func() { h.watchReplicas(ctx, l) })
	case rule.Limit:
		l.limiter = newLimiter(&r)
		h.spawn(func() { h.shareLimit(ctx, l) })
	case rule.Merge:
		l.merger = &merger{lanes: map[laneID]*lane{}}
	}
	return l
}
