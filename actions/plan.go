package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	// ForceWord is what the user types to confirm a risky plan.
	ForceWord = "force"
	// QuietBeforeConfirming is how long no key may be pressed between showing a plan
	// and taking an answer, so that what was typed ahead or pasted confirms nothing.
	QuietBeforeConfirming = 400 * time.Millisecond
)

// Plan is a change as the user sees it before confirming. All its text is safe on a terminal.
type Plan struct {
	// Request has what was left to keyheat filled in.
	Request Request
	Title   string
	// Guards has the gravest first.
	Guards   []Guard
	Lines    []Line
	Commands []string

	// basis is what must still be so when the plan is applied.
	basis   []string
	choices *choices
	used    atomic.Bool
}

// Line is one labelled part of a plan.
type Line struct{ Label, Text string }

// Level is how much a guard objects.
type Level int

const (
	Warning Level = iota + 1
	// Risk is refused unless it is forced.
	Risk
	Refusal
)

func (l Level) String() string { return [...]string{"", "WARNING", "RISKY", "REFUSED"}[l] }

// Guard is an objection to a plan. docs/actions.md has a row for each name.
type Guard struct {
	Level Level
	Name  string
	// Instead is the better remedy.
	Reason, Instead string
}

// Text is the reason and the better remedy.
func (g Guard) Text() string { return strings.TrimSpace(g.Reason + " " + g.Instead) }

// Level is that of the gravest guard, or 0.
func (p *Plan) Level() Level {
	if len(p.Guards) == 0 {
		return 0
	}
	return p.Guards[0].Level
}

// Blocker says why the plan cannot be applied.
func (p *Plan) Blocker(force bool) error {
	switch {
	case p.Level() == Refusal:
		return errors.New("refused: " + p.Guards[0].Text())
	case p.Level() == Risk && !force:
		return errors.New("refused without --force: " + p.Guards[0].Text())
	}
	return nil
}

// choices is what planning again must not decide, or ask, afresh.
type choices struct {
	id       string
	audience *audience
	// copies holds the names of copies, or of parts.
	copies []string
	// expiring is the keys whose TTLs a warming may extend.
	expiring map[string]bool
}

// draft is a plan in the making, with the connections that it was made over.
type draft struct {
	*Plan
	operator *Operator
	site     *site
	here     identity
	change   journal.Change
	commands []command
	// notes are for the result: what has changed since the plan, and is no reason to stop.
	notes []string
	// live is the traffic now, and recent that of a longer time, which shows rarer commands.
	live, recent *snapshot.Snapshot
}

func (o *Operator) draft(ctx context.Context, request Request, chosen *choices) (d *draft, err error) {
	d = &draft{Plan: &Plan{Request: request, choices: chosen}, operator: o}
	if o.Traffic != nil {
		d.recent, d.live = o.Traffic(snapshot.TenSeconds), o.Traffic(snapshot.Live)
	}
	if d.site, err = o.open(ctx, request.DB); err != nil {
		return nil, err
	}
	d.site.avoid(d.live)
	d.change.Header = journal.Header{ID: chosen.id, Time: time.Now().UTC(), Who: who(), DB: request.DB, Action: string(request.Action)}
	if err = d.write(ctx); err != nil {
		d.site.close()
		return nil, err
	}
	d.change.Summary = cmp.Or(d.change.Summary, d.Title)
	slices.SortStableFunc(d.Guards, func(a, b Guard) int { return cmp.Compare(b.Level, a.Level) })
	return d, nil
}

func (d *draft) write(ctx context.Context) (err error) {
	if d.site.isProxy() {
		if err = d.passProxy(ctx); err != nil || d.refused() {
			return err
		}
	}
	if d.here, err = d.site.identity(ctx); err != nil {
		return err
	}
	d.change.Server = d.here.Server
	switch d.Request.Action {
	case Warm:
		err = d.planWarming(ctx)
	case Withdraw:
		err = d.planWithdrawal(ctx)
	case Undo:
		err = d.planUndo(ctx)
	case Finish:
		err = d.planFinish(ctx)
	default:
		err = d.planRemedy(ctx)
	}
	if err != nil || d.refused() {
		return err
	}
	d.listCommands(ctx)
	d.checkPermissions(ctx)
	return nil
}

func (d *draft) planRemedy(ctx context.Context) error {
	remedy := d.Request.Action.Remedy()
	if remedy.plan == nil {
		return fmt.Errorf("there is no action %q", d.Request.Action)
	}
	d.Title = fmt.Sprint(remedy.Action, " ", brief(d.Request.Key))
	subjects, err := d.examine(ctx, d.Request.Key)
	if err != nil || d.refused() {
		return err
	}
	s := subjects[0]
	d.say("key", "%s in db %d on %s: %s", brief(s.key), d.site.db, s.node.addr, s.describe())
	d.rests("the key's node is %s", s.node.addr)
	d.guardSubject(s)
	if d.refused() {
		return nil
	}
	return remedy.plan(d, ctx, s)
}

func (d *draft) say(label, format string, args ...any) {
	d.Lines = append(d.Lines, Line{label, escape.Text(fmt.Sprintf(format, args...))})
}

// rests adds to the plan's basis.
func (d *draft) rests(format string, args ...any) {
	d.basis = append(d.basis, fmt.Sprintf(format, args...))
}

func (d *draft) object(level Level, name, instead, format string, args ...any) {
	d.Guards = append(d.Guards, Guard{level, name, escape.Text(fmt.Sprintf(format, args...)), escape.Text(instead)})
}

func (d *draft) refused() bool {
	return slices.ContainsFunc(d.Guards, func(g Guard) bool { return g.Level == Refusal })
}

// differenceFrom is empty if the user, having confirmed the one, has confirmed the other.
func (d *draft) differenceFrom(confirmed *Plan) string {
	for _, g := range d.Guards {
		if g.Level > Warning && !slices.ContainsFunc(confirmed.Guards, func(seen Guard) bool { return seen.Name == g.Name && seen.Level == g.Level }) {
			return "since the plan was made, a guard has come to object: " + g.Reason
		}
	}
	for _, fact := range d.basis {
		if !slices.Contains(confirmed.basis, fact) {
			return "the plan is out of date, since now " + escape.Text(fact)
		}
	}
	return ""
}

// brief is a key's name in a sentence.
func brief(key string) string { return snapshot.Key{Text: escape.Key(key)}.Short(120) }

// some names the first few of a list.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// clock is a time that is near, or else has its date.
func clock(at time.Time) string {
	if at = at.Local(); at.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return at.Format("15:04:05 MST")
	}
	return at.Format("2006-01-02 15:04 MST")
}
