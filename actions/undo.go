package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

func newestOn(here identity, entries []*journal.Entry) *journal.Entry {
	for _, e := range slices.Backward(entries) {
		if here.succeeds(e.Server) {
			return e
		}
	}
	return nil
}

// recall finds the change that the request names, or else the newest that is
// eligible. It also returns the one that is next in line, if any.
func (d *draft) recall(verb string, eligible func(*journal.Entry, time.Time) bool) (change *journal.Change, next *journal.Entry, err error) {
	all, _, err := d.operator.Journal.Entries()
	if err != nil {
		return nil, nil, err
	}
	here := d.here
	entries := slices.DeleteFunc(slices.Clone(all), func(e *journal.Entry) bool { return !eligible(e, time.Now()) })
	if e := newestOn(here, entries); d.Request.ID == "" && e != nil {
		d.Request.ID = e.ID
	} else if d.Request.ID == "" && len(entries) > 0 {
		// Its guard will say where it was made.
		d.Request.ID = entries[len(entries)-1].ID
	} else if d.Request.ID == "" {
		return nil, nil, errors.New("there is no change to " + verb)
	}
	if change, err = d.operator.Journal.Change(d.Request.ID); err != nil {
		return nil, nil, err
	}
	named := func(e *journal.Entry) bool { return e.ID == change.ID }
	at := slices.IndexFunc(entries, named)
	if at < 0 {
		return nil, nil, fmt.Errorf("there is nothing to %s in change %s: %s", verb, change.ID, whyNot(all[slices.IndexFunc(all, named)]))
	}

	d.say("change", "%s, by %s at %s, in db %d on %s", change.ID, change.Who, clock(change.Time), change.DB, change.Server.Addr)
	switch {
	case here.succeeds(change.Server):
	case here.descendsFrom(change.Server):
		d.object(Risk, "wrong-server", "", "%s was a replica of %s, but not when change %s was made.", here.Addr, change.Server.Addr, change.ID)
	case here.Addr == change.Server.Addr:
		d.object(Risk, "wrong-server", "", "%s has restarted since change %s, or is another server now.", here.Addr, change.ID)
	default:
		d.object(Refusal, "wrong-server", fmt.Sprintf("Run keyheat %s %s.", verb, change.Server.Addr), "Change %s was made on another server than %s.", change.ID, here.Addr)
	}
	d.site.use(change.DB)
	return change, newestOn(here, entries[:at]), nil
}

func whyNot(e *journal.Entry) string {
	switch {
	case e.Undoes != "" && e.State != journal.Interrupted:
		return "it is itself an undo; make the first change again instead"
	case !e.Expires.IsZero() && time.Now().After(e.Expires):
		return "it has expired"
	case e.State == journal.Failed:
		return "it failed, and changed nothing"
	}
	return "it is " + string(e.State)
}

func (d *draft) planUndo(ctx context.Context) error {
	change, next, err := d.recall("undo", (*journal.Entry).Undoable)
	if err != nil {
		return err
	}
	d.Title = "Undo: " + escape.Text(change.Summary)
	d.change.DB, d.change.Undoes = change.DB, change.ID
	if d.refused() {
		return nil
	}
	if change.Split != nil {
		return d.undoSplit(ctx, change.Split)
	}
	kept, err := d.undoExpiries(ctx, change)
	if err != nil || d.refused() {
		return err
	}
	theirs, err := d.undoRevisions(ctx, change)
	kept = append(kept, theirs...)
	switch {
	case len(kept) == 0:
	case len(kept) < len(change.Expiries)+len(change.Revisions):
		d.object(Warning, "overtaken", "", "Left as it is: %s.", some(kept))
	case next != nil:
		d.object(Refusal, "overtaken", "The change before it needs keyheat undo --id "+next.ID+".", "%s.", some(kept))
	default:
		d.object(Refusal, "overtaken", "", "%s.", some(kept))
	}
	return err
}

func (d *draft) examineExpiries(ctx context.Context, expiries []journal.Expiry) ([]*subject, error) {
	keys := make([]string, len(expiries))
	for i, e := range expiries {
		keys[i] = string(e.Key)
	}
	subjects, err := d.examine(ctx, keys...)
	for _, s := range subjects {
		if !d.refused() {
			d.guardSubject(s)
		}
	}
	return subjects, err
}

func near(a, b int64) bool { return max(order(a)-order(b), order(b)-order(a)) <= expirySlackMs }

// undoExpiries returns why it leaves any as they are.
func (d *draft) undoExpiries(ctx context.Context, change *journal.Change) (kept []string, err error) {
	subjects, err := d.examineExpiries(ctx, change.Expiries)
	if err != nil || d.refused() {
		return nil, err
	}
	var soon []string
	for i, e := range change.Expiries {
		s, name := subjects[i], brief(string(e.Key))
		switch {
		case s.missing():
			kept = append(kept, name+" has gone, and so has nothing to restore")
		case near(s.expiryMs, e.FromMs) && !near(s.expiryMs, e.ToMs):
			if len(change.Expiries) == 1 {
				d.say("expiry", "%s has its old expiry already", name)
			}
		case !near(s.expiryMs, e.ToMs):
			kept = append(kept, name+" has had its expiry set by the application since, which an undo does not override")
		case order(e.FromMs) < s.node.now().Add(shortestTTL).UnixMilli():
			kept = append(kept, fmt.Sprintf("the old expiry of %s has passed, so restoring it would delete the key", name))
		default:
			d.guardUnsplit(ctx, s, e.FromMs)
			d.change.Expiries = append(d.change.Expiries, journal.Expiry{Key: e.Key, FromMs: e.ToMs, ToMs: e.FromMs})
			if len(change.Expiries) == 1 {
				d.sayRestored(s, e)
			}
			if e.FromMs < e.ToMs && order(e.FromMs) < s.node.now().Add(timeToRegret).UnixMilli() {
				soon = append(soon, name)
			}
		}
	}
	if len(soon) > 0 {
		d.object(Risk, "brief-ttl", "Give it a TTL of your choosing (t).", "With its old expiry, %s would be gone within a minute.", some(soon))
	}
	if len(change.Expiries) > 1 {
		d.say("expiry", "the old one returns to %s", units.Of(len(d.change.Expiries), "key"))
	}
	return kept, nil
}

func (d *draft) sayRestored(s *subject, e journal.Expiry) {
	if e.FromMs == journal.NoExpiry {
		d.say("expiry", "%s on %s has none again", brief(s.key), s.node.addr)
		return
	}
	d.say("expiry", "%s on %s expires in %s, as it would have", brief(s.key), s.node.addr, units.Duration(time.UnixMilli(e.FromMs).Sub(s.node.now())))
	if e.ToMs == journal.NoExpiry {
		d.object(Risk, "undoing-persist", "Give it a TTL of your choosing (t).", "If the application has written %s since, the old expiry would end the new value.", brief(s.key))
	}
}

func rulesOf(revisions []journal.Revision) (rules []*rule.Rule) {
	for i := range revisions {
		rules = append(rules, &revisions[i].Rule)
	}
	return rules
}

// undoRevisions puts back the rule that each replaced, or else withdraws it. It
// returns those that are another operator's by now.
func (d *draft) undoRevisions(ctx context.Context, change *journal.Change) (theirs []string, err error) {
	if len(change.Revisions) == 0 {
		return nil, nil
	}
	book, err := d.stored(ctx, rulesOf(change.Revisions)...)
	if err != nil {
		return nil, err
	}
	var (
		rules    []*rule.Rule
		restored int
	)
	now := d.serverNow(ctx).UnixMilli()
	for _, revision := range change.Revisions {
		made, before, current := &revision.Rule, revision.Replaces, book[revision.Rule.Place()]
		if current == nil || current.Rev < made.Rev && current.Rev <= revision.After {
			// The home may have been evicted, or never written, while applications heard the announcement.
			current, book[made.Place()] = made, made
		}
		switch {
		case current.InForce(now) && current.Change != change.ID && (before == nil || current.Change != before.Change):
			theirs = append(theirs, fmt.Sprintf("the rule on %s has been replaced by %s; keyheat rules --withdraw %s ends that one", brief(string(made.Key)), current.Author(), current.ID()))
		case before.InForce(now) && (current.InForce(now) || made.Withdrawn):
			again := *before
			again.Refresher, again.Rev = nil, made.Rev
			rules, restored = append(rules, &again), restored+1
		default:
			ended := d.withdrawal(made)
			ended.ExpiresMs = max(made.ExpiresMs, current.ExpiresMs)
			rules = append(rules, ended)
		}
	}
	if len(rules) == 0 {
		return theirs, nil
	}
	d.revise(ctx, book, rules...)
	if first := rules[0]; len(rules) > 1 {
		d.say("rules", "%d withdrawn, and %d put back as they were", len(rules)-restored, restored)
	} else if restored > 0 {
		d.say("rule", "%s on %s is put back as it was: %s, for %s more", first.Kind, brief(string(first.Key)), first.Terms(), units.Millis(float64(first.ExpiresMs-now)))
	} else {
		d.sayWithdrawn(&change.Revisions[0].Rule)
	}
	return theirs, nil
}

// planFinish repeats the steps of an interrupted change, each of which does nothing if it was done.
func (d *draft) planFinish(ctx context.Context) error {
	change, _, err := d.recall("finish", (*journal.Entry).Unfinished)
	if err != nil {
		return err
	}
	d.Title = "Finish: " + escape.Text(change.Summary)
	change.Server = d.change.Server
	d.change = *change
	if d.refused() {
		return nil
	}
	d.say("steps", "those that were not done; rules and TTLs end when they were first meant to")
	if made := change.Split; made != nil && made.Type != journal.Number && len(made.Parts) > 0 {
		return d.guardOriginal(ctx, made)
	}
	subjects, err := d.examineExpiries(ctx, change.Expiries)
	for i := 0; err == nil && i < len(subjects) && !d.refused(); i++ {
		d.guardUnsplit(ctx, subjects[i], change.Expiries[i].ToMs)
	}
	return err
}
