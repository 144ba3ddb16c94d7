package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const (
	maxRules = 20_000
	// maxNonCacheRules is lower, because each rule of another kind costs the servers commands.
	maxNonCacheRules = 128
)

// activeRule is a rule as this process follows it.
type activeRule struct {
	rule.Rule
	// stale is the rule's staleness bound, within the application's cap.
	stale  time.Duration
	stop   context.CancelFunc
	health health

	// One of these is set, unless the kind is rule.Cache.
	copies   *copySet
	replicas *replicaSet
	limiter  *limiter
	merger   *Merger
}

// inForce takes a rule that may be nil. It needs no goroutine to have noticed the rule's end.
func (s *shared) inForce(r *activeRule, at Instant) bool {
	return r != nil && s.clock.UnixMs(at) < r.ExpiresMs
}

// Rules decides which of the rules that the servers have are followed, and keeps the table of Keys in step.
type Rules struct {
	*shared
	cache *cache
	// changed receives when Apply has something to do.
	changed chan struct{}

	mu     sync.Mutex
	book   rule.Book
	active map[rule.Place]*activeRule
	// promoted holds the keys that are cached without a rule, and until when.
	promoted map[string]Instant
}

func newRules(s *shared, c *cache) *Rules {
	return &Rules{
		shared: s, cache: c, changed: make(chan struct{}, 1), active: map[rule.Place]*activeRule{}, promoted: map[string]Instant{},
	}
}

// add takes the text of a rule from a server on which the application uses the given database.
func (s *Rules) add(text []byte, db int) {
	r, err := rule.Parse(text)
	switch {
	case err != nil && r.ExpiresMs > 0 && r.ExpiresMs < s.clock.UnixMs(Now()):
		return
	case err != nil:
		s.problems.Add("a rule is ignored: %v", err)
		return
	case r.DB != db:
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.book.Get(r.Place()) == nil && s.book.Len() >= maxRules {
		s.problems.Add("rules past the first %d are ignored", maxRules)
		return
	}
	if s.book.Add(&r) {
		TrySend(s.changed, struct{}{})
	}
}

func (s *Rules) promote(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, renewed := s.promoted[key]; renewed || len(s.promoted) < maxPromoted {
		s.promoted[key] = Now() + promotedFor
		TrySend(s.changed, struct{}{})
	}
}

// Apply begins and ends rules, and publishes the resulting table of keys.
func (s *Rules) Apply() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tasks.ctx.Err() != nil {
		return
	}
	serverMs := s.clock.UnixMs(Now())
	s.book.ForgetExpired(serverMs)
	s.endRules(serverMs)
	toWarm := s.beginRules(serverMs)

	rules := s.promotedRules()
	for _, r := range s.active {
		if key := s.keys.Table()[string(r.Key)]; key != nil {
			r.health.update(key.local.Load())
		}
		rules[string(r.Key)] = rules[string(r.Key)].with(r)
	}
	if s.keys.set(rules) {
		s.cache.dropRemovedKeys()
	}
	if len(toWarm) > 0 {
		s.tasks.Go(func() { warm(s.shared, s.cache.invalidator, toWarm) })
	}
}

func (s *Rules) endRules(serverMs int64) {
	for place, r := range s.active {
		newest := s.book.Get(place)
		if !newest.InForce(serverMs) || newest.Rev != r.Rev || s.adapter.WhyNotFollow(r.Kind) != "" {
			r.stop()
			delete(s.active, place)
		}
	}
}

// beginRules returns the new rules whose keys must be read into the cache ahead of time.
func (s *Rules) beginRules(serverMs int64) (toWarm []*activeRule) {
	nonCacheRules := 0
	for _, r := range s.active {
		if r.Kind != rule.Cache {
			nonCacheRules++
		}
	}
	for place, r := range s.book.All() {
		if s.active[place] != nil || !r.InForce(serverMs) || serverMs < r.StartsMs || !s.config.accepts(r.Kind) {
			continue
		}
		if reason := s.whyNotFollow(r, nonCacheRules); reason != "" {
			s.problems.Add("the %s rule on %.80s is not followed: %s", r.Kind, escape.Key(string(r.Key)), reason)
			continue
		}
		active := s.begin(r)
		s.active[place] = active
		if r.Kind != rule.Cache {
			nonCacheRules++
		} else if r.Load != nil && serverMs < r.Load.ByMs {
			toWarm = append(toWarm, active)
		}
	}
	return toWarm
}

func (s *Rules) whyNotFollow(r *rule.Rule, nonCacheRules int) string {
	switch {
	case s.config.protects(string(r.Key)):
		return "the application never lets a rule touch it"
	case r.Kind == rule.Copies && r.Stale() > s.config.MaxStale:
		// Other processes fill the same copies, so the bound cannot be cut short here.
		return "the application allows reads only " + s.config.MaxStale.String() + " old"
	case r.Kind != rule.Cache && nonCacheRules >= maxNonCacheRules:
		return "too many rules are in force"
	}
	return s.adapter.WhyNotFollow(r.Kind)
}

func (s *Rules) begin(r *rule.Rule) *activeRule {
	ctx, stop := context.WithCancel(s.tasks.ctx)
	active := &activeRule{Rule: *r, stale: min(r.Stale(), s.config.MaxStale), stop: stop}
	switch r.Kind {
	case rule.Copies:
		active.copies = newCopySet(s.shared, active)
	case rule.ReplicaReads:
		active.replicas = newReplicaSet(s.shared, active)
		s.tasks.Go(func() { active.replicas.monitor(ctx) })
	case rule.Limit:
		active.limiter = newLimiter(s.shared, r)
		s.tasks.Go(func() { active.limiter.share(ctx) })
	case rule.Merge:
		active.merger = newMerger(r.Window())
	}
	return active
}

// promotedRules forgets the promotions that have ended, and returns a cache rule for each of the others.
func (s *Rules) promotedRules() map[string]keyRules {
	maps.DeleteFunc(s.promoted, func(_ string, until Instant) bool { return Now() > until })
	if s.adapter.WhyNotFollow(rule.Cache) != "" {
		clear(s.promoted)
	}
	rules := map[string]keyRules{}
	for key, until := range s.promoted {
		promoted := rule.Rule{Kind: rule.Cache, ExpiresMs: s.clock.UnixMs(until)}
		rules[key] = keyRules{cache: &activeRule{Rule: promoted, stale: min(promotedStale, s.config.MaxStale)}}
	}
	return rules
}

// clear stops following all rules, for good.
func (s *Rules) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.active)
	s.keys.set(nil)
	s.cache.dropRemovedKeys()
}

// Status returns the revisions of the rules that are followed and work, and what is wrong with any rule. Both have the newest first.
func (s *Rules) Status() (followed []int64, problems []tapline.RuleProblem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.active {
		problem, works := r.health.status()
		if works {
			followed = append(followed, r.Rev)
		}
		if problem != "" {
			problems = append(problems, tapline.RuleProblem{Rev: r.Rev, Text: problem})
		}
	}
	// The rules of one change share a revision.
	slices.SortFunc(followed, func(a, b int64) int { return cmp.Compare(b, a) })
	slices.SortFunc(problems, func(a, b tapline.RuleProblem) int {
		return cmp.Or(cmp.Compare(b.Rev, a.Rev), cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(followed), slices.CompactFunc(problems, func(a, b tapline.RuleProblem) bool { return a.Rev == b.Rev })
}
