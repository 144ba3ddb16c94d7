package actions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/model/snapshot"
)

func (d *draft) planSplit(ctx context.Context, s *subject) error {
	d.Title = fmt.Sprintf("Split %s into %d parts", brief(s.key), d.Request.Count)
	d.rests("the key's type is %s", s.keyType)
	if s.keyType == "set" || s.keyType == "hash" {
		return d.planShards(ctx, s)
	}
	return d.planNumber(ctx, s)
}

func (d *draft) objectToExpiry(s *subject) {
	d.object(Refusal, "expiring-key", "Remove its expiry first (t), if it can do without.", "%s expires, and its parts would not.", brief(s.key))
}

func (d *draft) planNumber(ctx context.Context, s *subject) error {
	switch {
	case s.expires():
		d.objectToExpiry(s)
		return nil
	case s.keyType != "string" && !s.missing():
		d.object(Refusal, "wrong-type", "", "%s is a %s, and only an integer, a set or a hash can be split.", brief(s.key), s.keyType)
		return nil
	case d.Request.Count > split.MaxParts:
		d.object(Refusal, "impossible-count", "", "A number has at most %d parts.", split.MaxParts)
		return nil
	case len(d.site.roster.SlotOwners()) < 2:
		d.object(Refusal, "no-other-primary", "Merge its increments (m).", "Only a cluster has other primaries to split it over. A ring or a proxy hides where its keys go.")
		return nil
	}
	if err := d.guardNumber(ctx, s); err != nil || d.refused() {
		return err
	}
	former, err := d.examineLayout(ctx, s.key)
	if err != nil || d.refused() {
		return err
	}
	if d.choices.copies == nil {
		d.choices.copies = d.placeParts(ctx, s)
	}
	names := d.choices.copies
	if d.guardHolders(ctx, append([]string{s.key}, names...)); d.refused() {
		return nil
	}
	d.guardCallers(s)

	former.Parts = bytesOf(names)
	d.change.Split = former
	elsewhere := len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return d.site.roster.PrimaryOf(name) == s.node.addr }))
	if len(former.Former) > 0 {
		d.say("replaces", "its %s, which are folded back first", units.Of(len(former.Former), "part"))
	} else {
		d.sayRelief(s, snapshot.Number(s.live.onPrimary*float64(elsewhere)/float64(len(names))), "")
	}
	d.sayHolders(names)
	d.say("reads", "each adds up all the parts, so they cost %d commands; a plain GET no longer gives the value", len(names)+1)
	d.say("faults", "a failover can lose a part's last writes, or a step of a fold, as it can any write")
	d.say("lasts", "until it is undone; a stock figure also folds itself back when no part has enough")
	return nil
}

// guardNumber checks the value without fetching it.
func (d *draft) guardNumber(ctx context.Context, s *subject) error {
	const mostDigits = 15
	encoding, length := redis.NewStringCmd(ctx, "OBJECT", "ENCODING", s.key), redis.NewIntCmd(ctx, "STRLEN", s.key)
	if err := d.ask(ctx, s.node, encoding, length); err != nil || d.refused() || s.missing() {
		return err
	}
	if encoding.Val() != "int" || length.Val() > mostDigits {
		d.object(Refusal, "wrong-type", "", "%s does not hold an integer of at most %d digits.", brief(s.key), mostDigits)
	}
	return nil
}

// placeParts deals the parts out over the primaries, the coolest first and the key's own last.
func (d *draft) placeParts(ctx context.Context, s *subject) []string {
	others := d.otherPrimaries(s.node)
	holders := d.site.all(ctx, append(others[:min(len(others), d.Request.Count)], s.node.addr))
	if fit := slices.DeleteFunc(slices.Clone(holders), func(n *node) bool { return n.err != nil }); len(fit) > 1 {
		holders = fit
	}
	return d.placeNames(holders, d.Request.Count, func(salt int) string { return rule.PartName(s.key, strconv.Itoa(salt), d.change.ID) })
}

// guardHolders checks the nodes that will hold users' data.
func (d *draft) guardHolders(ctx context.Context, names []string) {
	for _, name := range names {
		switch n := d.site.primaryOf(ctx, name); {
		case n.err != nil:
			d.object(Refusal, "unanswering-node", "", "%v.", n.err)
		case n.migrates(name):
			d.objectToMigration(name)
		case strings.HasPrefix(n.info.EvictionPolicy, "allkeys"):
			d.object(Refusal, "evicting-policy", "Merge its increments (m).", "%s has the policy %s, and could evict a part.", n.addr, n.info.EvictionPolicy)
		default:
			continue
		}
		return
	}
}

func (d *draft) sayHolders(names []string) {
	counts := map[string]int{}
	for _, name := range names {
		counts[d.site.roster.PrimaryOf(name)]++
	}
	var places []string
	for _, addr := range slices.Sorted(maps.Keys(counts)) {
		places = append(places, fmt.Sprintf("%d on %s", counts[addr], addr))
	}
	d.say("parts", "%s", some(places))
}

// guardCallers goes by the sample, in which the library's scripts are known by their SHA1.
func (d *draft) guardCallers(s *subject) {
	const instead = "Have them use the library's Counter or Stock, or merge its increments (m)."
	switch t := s.recent; {
	case len(t.outsiders) > 0:
		d.object(Refusal, "other-callers", instead, "%s has callers that do not use the library's type, and would read a wrong value: %s.", brief(s.key), some(t.outsiders))
	case t.typed:
		d.say("callers", "all that were seen use the library's type; a rare one would not have been seen")
	default:
		d.object(Risk, "unseen-traffic", "Split it while it is in use, with the sample source.",
			"No caller of %s was seen to use the library's type: %s. Any that does not would read a wrong value.", brief(s.key), cmp.Or(d.blindness(s), "none is in the sample"))
	}
}
