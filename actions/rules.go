package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

func (d *draft) serverNow(ctx context.Context) time.Time { return d.site.witness(ctx).now() }

// watched is a node as a snapshot shows it, or nil.
func (d *draft) watched(snap *snapshot.Snapshot, n *node) *snapshot.Node {
	if snap == nil {
		return nil
	}
	return snap.Node(n.addr)
}

func (d *draft) nodeOps(n *node) snapshot.Number {
	if seen := d.watched(d.live, n); seen != nil {
		return seen.Ops
	}
	return snapshot.Unknown()
}

func (d *draft) newRule(ctx context.Context, kind rule.Kind, s *subject) *rule.Rule {
	r := &rule.Rule{
		V: rule.Version, Kind: kind, DB: d.site.db, Key: []byte(s.key), Change: d.change.ID, By: d.change.Who,
		ExpiresMs: d.serverNow(ctx).Add(d.Request.For).UnixMilli(), StaleMs: d.Request.Stale.Milliseconds(),
	}
	if ops := d.nodeOps(s.node); ops.Known() && s.live.demand > 0 {
		r.Before = &rule.Before{KeyOps: int64(s.live.onPrimary), NodeOps: int64(ops)}
	}
	return r
}

// revise adds the rules to the change, as one revision that is newer than any in their places.
func (d *draft) revise(ctx context.Context, book rule.Book, rules ...*rule.Rule) {
	now := d.serverNow(ctx)
	rev, newest, expires := now.UnixMicro(), int64(0), int64(0)
	for _, r := range rules {
		rev, expires = max(rev, r.Rev+1), max(expires, r.ExpiresMs)
		if old := book[r.Place()]; old != nil {
			rev, newest = max(rev, old.Rev+1), max(newest, old.Rev)
		}
	}
	for _, r := range rules {
		r.Rev = rev
		revision, old := journal.Revision{Rule: *r}, book[r.Place()]
		if old != nil {
			revision.After = old.Rev
		}
		if old.InForce(now.UnixMilli()) {
			revision.Replaces = old
		}
		d.change.Revisions = append(d.change.Revisions, revision)
	}
	if newest > 0 {
		d.rests("another operator has changed the rule (to revision %d)", newest)
	}
	if len(d.change.Expiries) == 0 {
		d.change.Expires = d.change.Time.Add(time.UnixMilli(expires).Sub(now))
	}
}

// publish makes a new rule on one key the change, or a renewal if one stands.
func (d *draft) publish(ctx context.Context, r *rule.Rule) error {
	book, err := d.stored(ctx, r)
	if err != nil {
		return err
	}
	if old := book[r.Place()]; old.InForce(d.serverNow(ctx).UnixMilli()) {
		left := time.UnixMilli(old.ExpiresMs).Sub(d.serverNow(ctx))
		label, endsSooner := "renews", r.ExpiresMs < old.ExpiresMs
		if endsSooner {
			label = "replaces"
		}
		d.say(label, "rule %s by %s (%s), which has %s left", old.ID(), old.Author(), old.Terms(), units.Duration(left))
		if isWarming := old.StartsMs > 0; isWarming && endsSooner {
			d.object(Risk, "other-rule", "Make it last as long, or undo it before the event.",
				"%s is warmed for an event that ends in %s, and this rule would take the place of that one.", brief(string(r.Key)), units.Duration(left))
		}
		// The effect is still to be measured against the load without a remedy.
		if old.Before != nil {
			r.Before = old.Before
		}
	}
	d.revise(ctx, book, r)
	d.say("expires", "%s after it is applied, at about %s, even if keyheat has gone", units.Exact(d.Request.For), clock(time.Now().Add(d.Request.For)))
	return nil
}

// sayRelief takes the ops a second that the key's node will be spared.
func (d *draft) sayRelief(s *subject, spared snapshot.Number, where string) {
	ops := d.nodeOps(s.node)
	// A big key's ops say little of its load.
	var bytes string
	if each := snapshot.Number(s.live.bandwidth / s.live.onPrimary); each >= 10e3 {
		bytes = " (" + units.Bandwidth(each*spared.Or(snapshot.Number(s.live.onPrimary))) + " less)"
	}
	switch {
	case s.live.onPrimary == 0:
		d.say("relief", "none now: the key is not among the busy ones of %s", s.node.addr)
	case !spared.Known():
		d.say("relief", "at most the key's %s ops/s%s%s", units.Count(s.live.onPrimary), bytes, where)
	case spared < 1:
		d.say("relief", "none")
	case !ops.Known():
		d.say("relief", "about %s ops/s fewer on %s%s", units.Count(spared), s.node.addr, bytes+where)
	default:
		d.say("relief", "%s from %s to about %s ops/s%s", s.node.addr, units.Count(ops), units.Count(max(ops-spared, 0)), bytes+where)
	}
}

// reads is those that reach the key's primary.
func (s *subject) reads() snapshot.Number {
	return snapshot.Number(max(s.live.onPrimary-s.live.writes, 0))
}

func (d *draft) planCache(ctx context.Context, s *subject) error {
	d.Title = "Cache " + brief(s.key) + " in the applications"
	share, stale := d.sayAudience(ctx, rule.Cache, s), d.Request.Stale
	d.guardUse(staleHarm, s)
	d.guardSize(s)

	life, instances := stale, snapshot.Number(d.choices.audience.willing)
	if s.expires() {
		life = max(min(life, s.ttl()/3), time.Millisecond)
	}
	const commandsPerFill = 2
	fills := instances * commandsPerFill * snapshot.Number(1/life.Seconds()+s.live.writes)
	d.sayRelief(s, s.reads()*share-fills, "")
	d.say("staleness", "reads may be %s old; a write through the library is seen sooner", units.Exact(stale))
	d.say("memory", "%s in each instance", units.Bytes(s.bytes))
	return d.publish(ctx, d.newRule(ctx, rule.Cache, s))
}

func (d *draft) planLimit(ctx context.Context, s *subject) error {
	rate := d.Request.Rate
	d.Title = fmt.Sprintf("Limit the reads of %s to %s a second", brief(s.key), units.Count(rate))
	share := d.sayAudience(ctx, rule.Limit, s)
	d.guardUse(staleHarm, s)
	d.sayRelief(s, s.reads()*share-snapshot.Number(rate), "")
	d.say("staleness", "a read above the rate gets the instance's last value (by default up to 30s old), the application's fallback, or an error")
	d.say("memory", "%s in each instance", units.Bytes(s.bytes))

	r := d.newRule(ctx, rule.Limit, s)
	r.Rate, r.Instances = rate, d.choices.audience.willing
	for _, h := range d.homes(ctx, rule.Limit) {
		if r.Hash = h.number; h.node != s.node {
			break
		}
	}
	return d.publish(ctx, r)
}

func (d *draft) planReplicaReads(ctx context.Context, s *subject) error {
	d.Title = "Read " + brief(s.key) + " from replicas"
	var healthy, troubles []string
	for _, n := range d.site.all(ctx, s.node.info.Replicas) {
		if trouble := d.replicaTrouble(ctx, s.node, n); trouble != "" {
			troubles = append(troubles, trouble)
		} else {
			healthy = append(healthy, n.addr)
		}
	}
	if len(healthy) == 0 {
		troubles = slices.Insert(troubles, 0, s.node.addr+" has no healthy replica")
		d.object(Refusal, "no-replica", "Cache it (c), or copy it to other primaries (r).", "%s.", strings.Join(troubles, "; "))
		return nil
	}
	share := d.sayAudience(ctx, rule.ReplicaReads, s)
	d.guardUse(staleHarm, s)
	d.sayRelief(s, s.reads()*share, "; the reads move to "+some(healthy))
	d.say("staleness", "reads may be %s old; they return to the primary while no replica is within that", units.Exact(d.Request.Stale))
	d.say("memory", "none")
	return d.publish(ctx, d.newRule(ctx, rule.ReplicaReads, s))
}

// replicaTrouble gives the replica a moment to reach where its primary was.
func (d *draft) replicaTrouble(ctx context.Context, primary, replica *node) string {
	if replica.err == nil && replica.info.LinkUp && replica.info.Offset < primary.info.Offset {
		time.Sleep(min(d.Request.Stale, time.Second) / 2)
		replica.err = replica.inspect(ctx)
	}
	switch {
	case replica.err != nil:
		return replica.err.Error()
	case !replica.info.LinkUp:
		return replica.addr + " has lost its link"
	case replica.info.Offset < primary.info.Offset:
		return fmt.Sprintf("%s lags by %s", replica.addr, units.Bytes(float64(primary.info.Offset-replica.info.Offset)))
	}
	return ""
}
