package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
)

// run is one attempt at a change. No step is sent twice, and each has the same
// result if a later attempt repeats it.
type run struct {
	*draft
	result Result
	// wrote is set once anything may have changed that would not soon expire.
	wrote    bool
	replaced []journal.Expiry
}

func (r *run) note(format string, args ...any) {
	r.result.Notes = append(r.result.Notes, escape.Text(fmt.Sprintf(format, args...)))
}

// sent takes the error of a write.
func (r *run) sent(err error) error {
	if _, lost := errors.AsType[unanswered](err); lost {
		r.wrote = true
	}
	return err
}

// writeTo sends commands that must all succeed, and whose effect lasts.
func (r *run) writeTo(ctx context.Context, n *node, cmds ...redis.Cmder) error {
	if n.err != nil {
		return n.err
	}
	err := r.sent(n.require(ctx, cmds...))
	r.wrote = r.wrote || slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() == nil })
	return err
}

func (r *run) execute(ctx context.Context) error {
	r.result.Text = strings.NewReplacer("Done: Undo:", "Undone:", "Done: Finish:", "Finished:").Replace("Done: " + r.Title + ".")
	if change := r.change.Split; change != nil && change.Type == journal.Number {
		return r.splitNumber(ctx, change)
	} else if change != nil {
		return r.splitCollection(ctx, change)
	}
	if err := r.setExpiries(ctx); err != nil || len(r.change.Revisions) == 0 {
		return err
	}
	first := &r.change.Revisions[0]
	if first.Rule.Kind == rule.Copies && !first.Rule.Withdrawn {
		if err := r.site.fillCopies(ctx, &first.Rule); err != nil {
			return err
		}
	}
	if err := r.publishRevisions(ctx); err != nil {
		return err
	}
	if first.Rule.Kind != rule.Kept {
		r.verify(ctx, first)
	} else if err := r.changeKeeper(first); err != nil {
		return err
	}
	// Last, since a reader who has not yet heard would refill them.
	taken, err := r.site.dropCopies(ctx, r.operator.Prefix, &first.Rule, obsoleteCopies(first))
	if len(taken) > 0 {
		r.note("Written by the application since, and so left alone: %s.", some(taken))
	}
	if err != nil {
		r.note("An old copy is left to expire, within %s: %v.", units.Exact(first.Replaces.Stale()), err)
	}
	return nil
}

func (r *run) publishRevisions(ctx context.Context) error {
	homes, done, lost := r.homes(ctx, r.change.Revisions[0].Rule.Kind), 0, 0
	for batch := range slices.Chunk(r.change.Revisions, keysAtOnce) {
		won, rest, err := r.decide(ctx, homes, batch)
		if err != nil {
			return err
		}
		if lost += len(batch) - len(won); len(won) > 0 {
			r.wrote = true
			if err := r.announce(ctx, won); err != nil {
				return err
			}
			for _, failed := range r.backUp(ctx, rest, won) {
				homes = slices.DeleteFunc(slices.Clone(homes), func(h home) bool { return h == failed })
			}
		}
		done += len(batch)
		r.progress("publishing rules", done, len(r.change.Revisions))
	}
	if lost == done && len(r.replaced) == 0 {
		r.wrote = false
		return errors.New("another operator has just changed the same rule; keyheat rules shows it")
	} else if lost > 0 {
		r.note("Another operator has just changed %d of the rules, which are left as theirs.", lost)
	}
	return nil
}

// decide stores the revisions in the first home that will have them. It returns
// those that no other operator has got ahead of, and the homes that are left.
func (r *run) decide(ctx context.Context, homes []home, revisions []journal.Revision) (won []journal.Revision, rest []home, err error) {
	err = errHomeless
	for i, h := range homes {
		var beaten []int64
		if beaten, err = h.store(ctx, revisions); err == nil {
			for at, revision := range revisions {
				if !slices.Contains(beaten, int64(at)) {
					won = append(won, revision)
				}
			}
			return won, homes[i+1:], nil
		} else if _, refused := errors.AsType[refusal](err); !refused {
			return nil, nil, r.sent(err)
		}
	}
	// A primary that takes no writes still publishes. What a replica publishes reaches nobody.
	refused, _ := errors.AsType[refusal](err)
	if revisions[0].Rule.Kind == rule.Kept || !slices.ContainsFunc([]string{"OOM", "MISCONF", "NOREPLICAS"}, func(code string) bool { return strings.Contains(refused.words, code) }) {
		return nil, nil, err
	}
	if len(r.result.Notes) == 0 {
		r.note("The rule is announced but not stored, so it is not listed, and an instance that starts later will miss it: %v.", err)
	}
	return revisions, nil, nil
}

func (r *run) announce(ctx context.Context, revisions []journal.Revision) error {
	if revisions[0].Rule.Kind == rule.Kept {
		return nil
	}
	var cmds []redis.Cmder
	for i := range revisions {
		cmds = append(cmds, redis.NewCmd(ctx, "PUBLISH", r.operator.Prefix.Control(), rule.Message{Rule: revisions[i].Rule.Encode()}.Encode()))
	}
	return r.homes(ctx, rule.Cache)[0].node.require(ctx, cmds...)
}

// backUp stores what is already decided in the other homes, and returns those that failed.
func (r *run) backUp(ctx context.Context, homes []home, revisions []journal.Revision) (failed []home) {
	for i := range revisions {
		revisions[i].After = revisions[i].Rule.Rev
	}
	for _, h := range homes {
		if _, err := h.store(ctx, revisions); err != nil {
			r.note("One of the rule's homes may lack it, which the others make up for: %v.", err)
			failed = append(failed, h)
		}
	}
	return failed
}

// verify asks the applications what they follow now.
func (r *run) verify(ctx context.Context, revision *journal.Revision) {
	listeners, err := r.listeners(ctx)
	if err != nil || revision.Rule.StartsMs > r.serverNow(ctx).UnixMilli() {
		return
	} else if listeners == 0 {
		r.result.Text += " No application is listening."
		return
	}
	// An application takes a rule in on another goroutine than the one that answers.
	const tries = 3
	for try := 1; ; try++ {
		answers, err := statuspoll.Run(ctx, r.site.witness(ctx).client, r.operator.Prefix, listeners)
		if err != nil {
			r.note("The applications could not be asked whether they follow it: %v.", err)
			return
		}
		if revision.Rule.Withdrawn {
			if revision.Replaces == nil || statuspoll.Following(answers, revision.Replaces.Rev) == 0 {
				return
			} else if try == tries {
				r.note("Some instances still follow the rule. They poll for changes every few seconds.")
				return
			}
			continue
		}
		following := statuspoll.Following(answers, revision.Rule.Rev)
		if following < len(answers) && try < tries && listeners < 100 {
			continue
		}
		r.result.Text += fmt.Sprintf(" Following it: %d of %s.", following, units.Of(max(listeners, len(answers)), "instance"))
		for _, line := range answers {
			if !slices.Contains(line.Rules, revision.Rule.Rev) && len(line.Problems) > 0 {
				r.note("%.40s/%.40s says: %.300s.", line.App, line.Instance, line.Problems[0])
				break
			}
		}
		return
	}
}

func (r *run) changeKeeper(revision *journal.Revision) error {
	if !revision.Rule.Withdrawn {
		r.result.Text += " A keeper holds the copies in step."
		if err := r.operator.StartRefresher(Order{revision.Rule, r.change.Server}); err != nil {
			return fmt.Errorf("the keeper did not start: %w", err)
		}
	}
	if len(obsoleteCopies(revision)) > 0 {
		// The old keeper may be in the middle of its last round.
		time.Sleep(keepEvery(revision.Replaces.Stale()))
	}
	return nil
}
