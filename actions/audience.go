package actions

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/model/snapshot"
)

// audience is the applications that listen for rules.
type audience struct {
	// instances counts those that listen, and willing those of them that accept the kind of rule.
	instances, willing int
	// demand is the ops a second that the willing want of the key, and local the part that they serve themselves.
	demand, local snapshot.Number
	// unlisted is the most that they may want besides, since an answer has room only for the busiest keys.
	unlisted snapshot.Number
	// unasked says why the answers are missing.
	unasked string
	// rings names those whose client spreads keys over several servers.
	rings []string
}

// listeners counts the applications, which subscribe on the homes' nodes.
func (d *draft) listeners(ctx context.Context) (count int, err error) {
	channel, asked := d.operator.Prefix.Control(), map[*node]bool{}
	for _, h := range d.homes(ctx, rule.Cache) {
		if !asked[h.node] {
			asked[h.node] = true
			reply := redis.NewMapStringIntCmd(ctx, "PUBSUB", "NUMSUB", channel)
			if err := h.node.require(ctx, reply); err != nil {
				return 0, err
			}
			count += int(reply.Val()[channel])
		}
	}
	if d.live != nil {
		// A watcher counts on every node, so it knows of any that subscribe elsewhere.
		count = max(count, int(d.live.Subscribers.Or(0)))
	}
	return count, nil
}

func (d *draft) askAudience(ctx context.Context, kind rule.Kind, s *subject) *audience {
	a := &audience{demand: snapshot.Unknown(), local: snapshot.Unknown()}
	var (
		answers []*tapline.Line
		err     error
	)
	if a.instances, err = d.listeners(ctx); a.instances > 0 {
		answers, err = statuspoll.Count(ctx, d.site.witness(ctx).client, d.operator.Prefix, a.instances)
	}
	if err != nil {
		a.unasked = fmt.Sprintf("they could not be asked (%v)", err)
	} else if len(answers) == 0 && a.instances > 0 {
		a.unasked = "none answered when asked"
	}
	if len(answers) == 0 {
		a.addTap(d.live, kind)
		return a
	}
	// Those that answered stand for all.
	a.instances, a.demand, a.local = max(a.instances, len(answers)), 0, 0
	scale := float64(a.instances) / float64(len(answers))
	for _, line := range answers {
		if line.Ring {
			a.rings = append(a.rings, fmt.Sprintf("%.40s/%.40s", line.App, line.Instance))
		}
		if !slices.Contains(line.Accepts, kind) {
			continue
		}
		if a.willing++; s != nil {
			a.addDemand(line, s.key, d.site.db, snapshot.Number(scale*1000/line.Ms))
		}
	}
	a.willing = int(scale*float64(a.willing) + 0.5)
	return a
}

// addDemand takes each of the line's counts as so many ops a second.
func (a *audience) addDemand(line *tapline.Line, key string, db int, each snapshot.Number) {
	listed, rest, rarest := false, line.Ops, line.Ops
	for _, k := range line.Keys {
		name, wanted := string(k.KeyBase64), k.Reads+k.Writes+k.Local+k.Shed
		if k.Key != nil {
			name = *k.Key
		}
		rest, rarest = rest-k.Reads-k.Writes, min(rarest, wanted)
		if original, isCopy := rule.OriginalOf(name); k.DB == db && (name == key || isCopy && original == key) {
			listed = true
			a.demand += each * snapshot.Number(wanted)
			a.local += each * snapshot.Number(k.Local+k.Shed)
		}
	}
	if !listed {
		a.unlisted += each * snapshot.Number(max(min(rest, rarest), 0))
	}
}

// addTap counts the applications that report to a socket, and answer no questions over Pub/Sub.
func (a *audience) addTap(live *snapshot.Snapshot, kind rule.Kind) {
	if live == nil || live.Tap == nil || live.Tap.Reporting() < max(a.instances, 1) {
		return
	}
	a.instances, a.unasked = live.Tap.Reporting(), ""
	for _, sender := range live.Tap.Instances {
		if !sender.Silent && slices.Contains(sender.Accepts, string(kind)) {
			a.willing++
		}
	}
}

// sayAudience returns the share of the key's traffic that will follow a rule.
// With no subject it only counts the instances.
func (d *draft) sayAudience(ctx context.Context, kind rule.Kind, s *subject) (share snapshot.Number) {
	if d.choices.audience == nil {
		d.choices.audience = d.askAudience(ctx, kind, s)
	}
	a, instances := d.choices.audience, units.Of(d.choices.audience.instances, "instance")
	share, most := snapshot.Unknown(), snapshot.Unknown()
	if s != nil {
		// Without the tap, the watcher does not see what a rule already keeps off the server.
		for _, t := range []*traffic{&s.live, &s.recent} {
			t.demand += max(float64(a.local.Or(0))-t.local, 0)
		}
		share, most = min(a.demand/snapshot.Number(s.live.demand), 1), (a.demand+a.unlisted)/snapshot.Number(s.live.demand)
	}
	const noFollowers = "no-followers"
	needsNone := "Applications need keyheat's client library. Copies under their own names (r with a name) need none."
	switch {
	case a.unasked != "":
		d.object(Warning, noFollowers, "", "No application is known to follow rules: %s.", a.unasked)
		d.say("followers", "unknown")
		return snapshot.Unknown()
	case a.instances == 0:
		d.object(Warning, noFollowers, needsNone, "No application follows rules here, so this will relieve nothing.")
	case a.willing == 0:
		d.object(Warning, noFollowers, "Add it to Accept in their options.", "No application follows %s rules: of %s, none accepts them.", kind, instances)
	case s != nil && s.live.demand >= 100 && most < 0.02:
		d.object(Warning, noFollowers, needsNone, "No application that follows rules uses this key, so this will relieve nothing.")
	case !share.Known() || s.live.demand == 0:
		d.say("followers", "%d of %s", a.willing, instances)
		return snapshot.Unknown()
	case share >= 0.85:
		// Two estimates of one rate differ by that much.
		d.say("followers", "%d of %s, which send all or nearly all of the key's traffic", a.willing, instances)
		return 1
	case most > share+0.1:
		// The key is too rare for some of the answers, as a big one can be.
		d.say("followers", "%d of %s", a.willing, instances)
		return snapshot.Unknown()
	default:
		d.say("followers", "%d of %s, which send about %s of the key's traffic", a.willing, instances, units.Percent(share))
		return share
	}
	d.say("followers", "none")
	return 0
}
