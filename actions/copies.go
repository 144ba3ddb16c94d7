package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

const defaultCopies = 3

func (d *draft) planCopies(ctx context.Context, s *subject) error {
	d.Title = "Copy " + brief(s.key) + " to other nodes"
	others := d.otherPrimaries(s.node)
	switch {
	case len(others) == 0:
		d.object(Refusal, "no-other-primary", "Cache it (c), or read it from replicas (R).", "There is no other primary to copy to.")
		return nil
	case s.missing():
		d.object(Refusal, "missing-key", "A local cache (c) keeps its absence too.", "%s does not exist, so there is nothing to copy.", brief(s.key))
		return nil
	case d.Request.Name != "":
		d.Request.Count = cmp.Or(d.Request.Count, min(len(others), defaultCopies))
		return d.planKeptCopies(ctx, s)
	}
	if d.choices.copies == nil {
		d.choices.copies = d.placeCopies(ctx, s, others)
	}
	names := d.choices.copies
	if d.guardDestinations(ctx, s, names); d.refused() {
		return nil
	}
	d.Request.Count = len(names)
	share := d.sayAudience(ctx, rule.Copies, s)
	d.guardUse(staleHarm, s)
	d.guardSize(s)

	each := s.reads() * share / snapshot.Number(len(names)+1)
	d.sayRelief(s, each*snapshot.Number(len(names)), fmt.Sprintf("; each copy takes %s", units.Count(each)))
	d.sayCopies(s, names)
	return d.publish(ctx, d.copiesRule(ctx, rule.Copies, s, names))
}

// otherPrimaries has the coolest first. One without slots can hold no copy.
func (d *draft) otherPrimaries(own *node) []string {
	others := slices.DeleteFunc(d.site.roster.SlotOwners(), func(addr string) bool { return addr == own.addr })
	heat := func(addr string) snapshot.Number {
		if d.live == nil || d.live.Node(addr) == nil {
			return 2
		}
		return d.live.Node(addr).Heat.Or(2)
	}
	slices.SortStableFunc(others, func(a, b string) int { return cmp.Compare(heat(a), heat(b)) })
	return others
}

// placeCopies falls back on nodes that will not do only if none will, so that their guards say why.
func (d *draft) placeCopies(ctx context.Context, s *subject, others []string) []string {
	wanted := cmp.Or(d.Request.Count, defaultCopies)
	candidates := d.site.all(ctx, others[:min(len(others), 2*wanted)])
	if fit := slices.DeleteFunc(slices.Clone(candidates), func(n *node) bool { return n.err != nil || !n.hasRoom(s.bytes) }); len(fit) > 0 {
		candidates = fit
	}
	count := cmp.Or(d.Request.Count, min(len(candidates), defaultCopies))
	return d.placeNames(candidates, count, func(salt int) string { return rule.CopyName(s.key, salt, d.change.ID) })
}

// placeNames finds a name on each of the nodes in turn.
func (d *draft) placeNames(nodes []*node, count int, salted func(salt int) string) (names []string) {
	// A node with a single slot is found in about 16,384 tries.
	const mostTries = 1 << 20
	for salt := 0; len(names) < count && salt < mostTries; salt++ {
		n, name := nodes[len(names)%len(nodes)], salted(salt)
		if d.site.roster.PrimaryOf(name) == n.addr && !n.migrates(name) {
			names = append(names, name)
		}
	}
	return names
}

// hasRoom allows for the value twice, since it arrives in a buffer.
func (n *node) hasRoom(bytes snapshot.Number) bool {
	return n.info.MaxMemory == 0 || snapshot.Number(n.info.MaxMemory-n.info.Memory) > 2*bytes.Or(0)
}

func (d *draft) guardDestinations(ctx context.Context, s *subject, names []string) {
	if len(names) == 0 {
		d.object(Refusal, "migrating-slot", "Try again when they have moved.", "The other primaries' slots are all moving.")
	}
	copiesOn := map[*node]snapshot.Number{}
	for _, name := range names {
		n := d.site.primaryOf(ctx, name)
		d.rests("%s is on %s", brief(name), n.addr)
		switch copiesOn[n]++; {
		case n.err != nil:
			d.object(Refusal, "no-other-primary", "Cache it (c).", "%s cannot be written: %v.", brief(name), n.err)
		case n.migrates(name):
			d.objectToMigration(name)
		case !n.hasRoom(copiesOn[n] * s.bytes):
			d.object(Refusal, "low-memory", "Cache it (c), or read it from replicas (R): neither takes the servers' memory.",
				"%s has too little memory for a copy of %s: it uses %s of its %s.",
				n.addr, units.Bytes(s.bytes), units.Bytes(float64(n.info.Memory)), units.Bytes(float64(n.info.MaxMemory)))
		default:
			continue
		}
		return
	}
}

func (d *draft) sayCopies(s *subject, names []string) {
	label := "copies"
	for _, name := range names {
		d.say(label, "%s on %s", brief(name), d.site.roster.PrimaryOf(name))
		label = ""
	}
	d.say("staleness", "reads may be %s old; no copy outlives that, or the original", units.Exact(d.Request.Stale))
	d.say("memory", "%s for each copy, %s in all", units.Bytes(s.bytes), units.Bytes(s.bytes*snapshot.Number(len(names))))
}

func (d *draft) copiesRule(ctx context.Context, kind rule.Kind, s *subject, names []string) *rule.Rule {
	r := d.newRule(ctx, kind, s)
	for _, name := range names {
		r.Copies = append(r.Copies, []byte(name))
	}
	return r
}

// copiesOf lists those that should exist under the rule, which may be nil.
func copiesOf(r *rule.Rule) (names []string) {
	if r != nil && !r.Withdrawn {
		for _, name := range r.Copies {
			names = append(names, string(name))
		}
	}
	return names
}

func obsoleteCopies(revision *journal.Revision) []string {
	return slices.DeleteFunc(copiesOf(revision.Replaces), func(name string) bool { return slices.Contains(copiesOf(&revision.Rule), name) })
}

// replica is what to store in a copy. Its payload is empty if the original is missing.
type replica struct {
	name     string
	node     *node
	payload  string
	expiryMs int64
}

// replicas reads the original once for all its copies. Each expiry counts from
// the destination's clock before that read, so no delay can stretch the bound.
func (s *site) replicas(ctx context.Context, r *rule.Rule) (replicas []replica, err error) {
	var unreachable error
	for _, name := range copiesOf(r) {
		n, now := s.primaryOf(ctx, name), redis.NewTimeCmd(ctx, "TIME")
		if err = n.err; err == nil {
			err = n.require(ctx, now)
		}
		if unreachable = cmp.Or(unreachable, err); err == nil {
			replicas = append(replicas, replica{name: name, node: n, expiryMs: now.Val().UnixMilli()})
		}
	}
	source := s.primaryOf(ctx, string(r.Key))
	if source.err != nil {
		return nil, source.err
	}
	tx := source.client.TxPipeline()
	dump, ttl := tx.Dump(ctx, string(r.Key)), redis.NewIntCmd(ctx, "PTTL", r.Key)
	_ = tx.Process(ctx, ttl) // only queues
	if _, err := tx.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, s.target.ExplainLoss(source.addr, err)
	}
	life := r.StaleMs
	if ttl.Val() >= 0 {
		life = min(life, ttl.Val())
	}
	for i := range replicas {
		// A key lasts through the millisecond of its expiry.
		replicas[i].payload, replicas[i].expiryMs = dump.Val(), min(replicas[i].expiryMs+life-1, r.ExpiresMs)
	}
	return replicas, unreachable
}

// fillCopies gives readers copies to find. From then on they refill them themselves.
func (s *site) fillCopies(ctx context.Context, r *rule.Rule) error {
	replicas, err := s.replicas(ctx, r)
	if err != nil {
		return err
	}
	for _, c := range replicas {
		if c.payload == "" {
			continue
		}
		restore := redis.NewCmd(ctx, "RESTORE", c.name, c.expiryMs, c.payload, "ABSTTL")
		if err := c.node.require(ctx, restore); err != nil && !redis.HasErrorPrefix(restore.Err(), "BUSYKEY") {
			return err
		}
	}
	return nil
}

// dropCopies deletes only what is keyheat's: a name with its mark, or a key with its marker.
// It returns the names that the application has taken over.
func (s *site) dropCopies(ctx context.Context, prefix rule.Prefix, r *rule.Rule, names []string) (taken []string, err error) {
	for _, name := range names {
		n := s.primaryOf(ctx, name)
		switch {
		case n.err != nil:
			err = cmp.Or(err, n.err)
		case r.Kind == rule.Kept:
			ours, failure := replica{name: name, node: n}.keep(ctx, prefix, r)
			err = cmp.Or(err, failure)
			if failure == nil && !ours {
				taken = append(taken, brief(name))
			}
		default:
			err = cmp.Or(err, n.require(ctx, redis.NewCmd(ctx, "UNLINK", name)))
		}
	}
	return taken, err
}
