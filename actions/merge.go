package actions

import (
	"context"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

func (d *draft) planMerge(ctx context.Context, s *subject) error {
	d.Title = "Merge the increments of " + brief(s.key)
	if s.keyType != "string" && s.keyType != "hash" && !s.missing() {
		d.object(Refusal, "wrong-type", "", "%s is a %s, and only the increments of a string or a hash can be merged.", brief(s.key), s.keyType)
		return nil
	}
	share := d.sayAudience(ctx, rule.Merge, s)
	window, t := d.Request.Window, s.live
	// Each instance's first increment opens a batch, which then takes those of one window.
	instances := float64(max(d.choices.audience.willing, 1))
	increments := t.increments
	perBatch := 1 + increments/instances*window.Seconds()
	switch {
	case len(t.commands) == 0:
		share = snapshot.Unknown()
	case t.merged:
		// What reaches the server is batches already.
		share = snapshot.Unknown()
	case increments < t.onPrimary/10:
		d.object(Warning, "no-increments", "", "Hardly any of the traffic of %s is increments outside scripts, so this will relieve little.", brief(s.key))
	case perBatch < 2:
		d.object(Warning, "few-callers", "Try a longer window.",
			"Each instance makes about %s increments a second, so too few meet in %s for merging to help.", units.Count(increments/instances), units.Exact(window))
	case s.recent.connections > 0 && s.recent.connections < 1.5*instances:
		perBatch = 1
		d.object(Warning, "few-callers", "Use the library's AddLater, if the count can bear a loss.", "Each instance increments %s one call after another, over one connection, so none will meet.", brief(s.key))
	}
	d.sayRelief(s, share*snapshot.Number(increments*(1-1/perBatch)), "")
	d.say("latency", "an increment that meets others waits up to %s; each caller still gets its own answer", units.Exact(window))
	d.say("faults", "a lost reply fails all the callers of one command, which is never sent again")

	r := d.newRule(ctx, rule.Merge, s)
	r.WindowUs = window.Microseconds()
	return d.publish(ctx, r)
}
