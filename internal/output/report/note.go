package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/output/leaderboard"
	"github.com/keyheat/keyheat/internal/output/markdown"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Note writes an incident note in Markdown. Its figures are those of the shown
// snapshot, or of the event log's worst moment if that was more severe.
func Note(eventLog *timeline.EventLog, shown *snapshot.Snapshot, changes []*journal.Entry, top int) string {
	s := shown
	when := "At " + timeOfDay(shown.Time)
	if eventLog.Worst != nil && timeline.SeverityScore(eventLog.Worst) > timeline.SeverityScore(shown) {
		s = eventLog.Worst
		when = "At its worst, at " + timeOfDay(eventLog.Worst.Time)
	}
	began := cmp.Or(eventLog.Began, shown.Time)
	last := cmp.Or(eventLog.Last, shown)
	var out strings.Builder
	fmt.Fprintf(&out, "# Hot keys on %s\n\n", markdown.Code(s.Target))
	fmt.Fprintf(&out, "%s, watched from %s to %s UTC by keyheat (%s).\n\n", markdown.Text(cmp.Or(s.TopologyText(), "No answer")),
		began.UTC().Format(time.DateTime), timeOfDay(last.Time),
		markdown.Text(strings.ReplaceAll(snapshot.SourcesText(s.Sources), "+", ", ")))
	fmt.Fprintf(&out, "**%s:** %s\n", when, markdown.Text(s.Verdict))
	if s != shown || last.Time.Sub(s.Time) > time.Second {
		fmt.Fprintf(&out, "\n**At the end:** %s\n", markdown.Text(last.Verdict))
	}

	s, folded := leaderboard.Fold(s)
	s = s.Top(top, 8, snapshot.ByOps)
	noteTimeline(&out, eventLog)
	noteFindings(&out, s)
	noteKeys(&out, s.Keys, folded)
	noteTable(&out, "Callers", "Caller,Ops/s,Writes,Busiest on,Share there", s.Callers, func(g snapshot.Group) []string {
		return []string{
			markdown.Code(g.Name), markdown.Text(units.Count(g.Ops)), markdown.Text(units.Percent(g.WriteFraction)),
			markdown.Code(g.Node), markdown.Text(units.Percent(g.Share)),
		}
	})
	noteActions(&out, eventLog, changes)
	return out.String()
}

func timeOfDay(t time.Time) string { return t.UTC().Format(time.TimeOnly) }

func noteTimeline(out *strings.Builder, eventLog *timeline.EventLog) {
	out.WriteString("\n## Timeline\n\n")
	for _, e := range eventLog.Events {
		fmt.Fprintf(out, "- %s %s: %s\n", timeOfDay(e.Time), markdown.Text(e.Title()), markdown.Text(e.Text))
	}
	if eventLog.Dropped > 0 {
		fmt.Fprintf(out, "\n%s from the middle are left out.\n", units.Of(eventLog.Dropped, "event"))
	} else if len(eventLog.Events) == 0 {
		out.WriteString("Nothing happened while it was watched.\n")
	}
}

func noteFindings(out *strings.Builder, s *snapshot.Snapshot) {
	const most = 5
	if len(s.Findings) > 0 {
		out.WriteString("\n## Findings\n")
	}
	for _, f := range s.Findings[:min(len(s.Findings), most)] {
		fmt.Fprintf(out, "\n### %s, %s\n\nOn %s: %s\n\n", markdown.Text(string(f.Kind)),
			markdown.Text(string(f.Severity)), markdown.Code(f.Node), markdown.Text(f.Text))
		for _, line := range slices.Concat(f.Evidence, f.Notes) {
			fmt.Fprintf(out, "- %s\n", markdown.Text(line))
		}
		if len(f.Advice) > 0 {
			out.WriteString("\nRemedies, the best first:\n\n")
		}
		for i, a := range f.Advice {
			fmt.Fprintf(out, "%d. %s Cost: %s\n", i+1, markdown.Text(a.Text), markdown.Text(a.Cost))
			for _, command := range a.Commands {
				fmt.Fprintf(out, "   - %s\n", markdown.Code(command))
			}
		}
	}
	if more := len(s.Findings) - most; more > 0 {
		fmt.Fprintf(out, "\nAnd %s more.\n", units.Of(more, "finding"))
	}
}

// noteKeys lists the keys, and then says how many rare ones were folded.
func noteKeys(out *strings.Builder, keys []snapshot.Row, folded int) {
	noteTable(out, "Keys", "Key,DB,Node,Ops/s,Margin,Share,Writes,Bytes,Size,TTL", keys, func(r snapshot.Row) []string {
		name := markdown.Code(r.Short(maxNameLength))
		if r.Hot {
			name += " **hot**"
		}
		return []string{name, fmt.Sprint(r.DB), markdown.Code(r.Node), markdown.Text(r.OpsText()), markdown.Text(r.MarginText()),
			markdown.Text(units.Percent(r.Share)), markdown.Text(units.Percent(r.WriteFraction)),
			markdown.Text(r.BandwidthText()), r.SizeText(), r.TTLText()}
	})
	if folded == 0 {
		return
	}
	if len(keys) == 0 {
		out.WriteString("\n## Keys\n")
	}
	fmt.Fprintf(out, "\n%s\n", leaderboard.FoldedText(folded, len(keys)))
}

// noteActions lists the rules that were seen, whoever made them, and the other changes in this user's journal, such as to TTLs.
func noteActions(out *strings.Builder, eventLog *timeline.EventLog, changes []*journal.Entry) {
	type action struct {
		time                  time.Time
		id, who, what, effect string
	}
	var actions []action
	for _, r := range eventLog.Rules {
		a := action{r.Starts, r.ID, r.By, fmt.Sprintf("%s rule on %s (%s)", r.Kind, r.KeysText(maxNameLength), r.Terms), "not measured"}
		if r.Effect == snapshot.Relieved || r.Effect == snapshot.NoRelief {
			a.effect = cmp.Or(r.Problem, "relieved") + ": " + r.ChangeText()
		}
		if eventLog.Last != nil && !slices.ContainsFunc(eventLog.Last.Rules, func(now snapshot.RuleStatus) bool { return now.ID == r.ID }) {
			a.effect += "; since ended"
		}
		actions = append(actions, a)
	}
	for _, e := range changes {
		if !slices.ContainsFunc(actions, func(a action) bool { return a.id == e.ID }) {
			actions = append(actions, action{e.Time, e.ID, e.Who, e.Summary, string(e.State)})
		}
	}
	slices.SortStableFunc(actions, func(a, b action) int { return a.time.Compare(b.time) })
	if len(actions) == 0 {
		out.WriteString("\n## Actions\n\nNone was taken through keyheat.\n")
	}
	noteTable(out, "Actions", "Time,Change,By,Action,Effect", actions, func(a action) []string {
		return []string{
			timeOfDay(a.time), markdown.Code(escape.Text(a.id)), markdown.Code(escape.Text(a.who)),
			markdown.Text(escape.Text(a.what)), markdown.Text(escape.Text(a.effect)),
		}
	})
}

func noteTable[T any](out *strings.Builder, heading, titles string, items []T, cells func(T) []string) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(out, "\n## %s\n\n| %s |\n|%s\n", heading, strings.ReplaceAll(titles, ",", " | "),
		strings.Repeat("---|", strings.Count(titles, ",")+1))
	for _, item := range items {
		for _, cell := range cells(item) {
			fmt.Fprintf(out, "| %s ", markdown.Cell(cell))
		}
		out.WriteString("|\n")
	}
}
