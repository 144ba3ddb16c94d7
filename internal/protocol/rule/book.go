package rule

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
)

const (
	maxBooked = 100_000
	// A keeper that has not been heard for this long has stopped.
	keeperSilenceMs = 6000
)

// Book holds the newest revision of each rule that was read, as an application
// would: one that has gone from the server may only have been evicted.
type Book map[Place]*Rule

// Place is what the revisions of one rule have in common.
type Place struct {
	DB    int
	Field string
}

// Place returns the rule's.
func (r *Rule) Place() Place { return Place{r.DB, r.Field()} }

// Read takes one value of a home. It passes over any that is no rule.
func (b Book) Read(text string) {
	r, err := Parse([]byte(text))
	if err != nil {
		return
	}
	known := b[r.Place()]
	if known == nil && len(b) < maxBooked || known != nil && cmp.Or(cmp.Compare(r.Rev, known.Rev), cmp.Compare(r.aliveMs(), known.aliveMs())) > 0 {
		b[r.Place()] = &r
	}
}

func (r *Rule) aliveMs() int64 {
	if r.Refresher == nil {
		return r.Rev / 1000
	}
	return r.Refresher.AliveMs
}

// InForce forgets the rules that are over, and returns the others by the
// change that made them, newest first.
func (b Book) InForce(nowMs int64) [][]*Rule {
	maps.DeleteFunc(b, func(_ Place, r *Rule) bool { return nowMs >= r.ExpiresMs })
	changes := map[string][]*Rule{}
	for _, r := range b {
		if !r.Withdrawn {
			changes[r.ID()] = append(changes[r.ID()], r)
		}
	}
	for _, rules := range changes {
		slices.SortFunc(rules, func(a, b *Rule) int { return bytes.Compare(a.Key, b.Key) })
	}
	return slices.SortedFunc(maps.Values(changes), func(a, b []*Rule) int {
		return cmp.Or(cmp.Compare(b[0].Rev, a[0].Rev), cmp.Compare(a[0].ID(), b[0].ID()))
	})
}

// ID names the rule to an operator. One that keyheat did not make goes by its revision.
func (r *Rule) ID() string {
	if r.Change == "" {
		return fmt.Sprint(r.Rev)
	}
	return escape.Text(fmt.Sprintf("%.32s", r.Change))
}

// Author is who made the rule, as it may be shown.
func (r *Rule) Author() string { return escape.Text(fmt.Sprintf("%.80s", cmp.Or(r.By, units.Unknown))) }

// Terms says in a few words what the rule allows.
func (r *Rule) Terms() string {
	switch r.Kind {
	case Limit:
		return units.Count(r.Rate) + " reads/s"
	case Merge:
		return units.Exact(r.Window()) + " window"
	}
	terms := units.Exact(r.Stale()) + " stale"
	if len(r.Copies) > 0 {
		terms = units.Of(len(r.Copies), "copy") + ", " + terms
	}
	return terms
}

// RefresherState says how the keeper of a rule's copies is doing, and whether that is well.
func (r *Rule) RefresherState(nowMs int64) (text string, well bool) {
	silence := nowMs - r.aliveMs()
	switch {
	case r.Kind != Kept:
		return "", true
	case r.Refresher == nil:
		return "its keeper has not started", silence < keeperSilenceMs
	case silence >= keeperSilenceMs:
		text = fmt.Sprintf("its keeper (%.80s) stopped %s ago", r.Refresher.Process, units.Duration(time.Duration(silence)*time.Millisecond))
	case r.Refresher.Problem != "":
		text = fmt.Sprintf("its keeper (%.80s) is failing: %.300s", r.Refresher.Process, r.Refresher.Problem)
	default:
		text, well = fmt.Sprintf("kept by %.80s", r.Refresher.Process), true
	}
	return escape.Text(text), well
}
