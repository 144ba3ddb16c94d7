package ui

import (
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/themes"
)

// hints are the keys that are suggested under the verdict.
type hints struct {
	cell
	// urgent hints are shown even if the verdict needs their line.
	urgent bool
}

// verdictLines draws the verdict's two lines. If the verdict fits on one, the other has the next most important thing.
func verdictLines(v view, hints hints) []string {
	theme, snap := v.theme, v.snapshot
	style := theme.Good
	switch {
	case len(snap.Findings) > 0:
		style = severityStyle(theme, snap.Findings[0].Severity)
	case snap.Headline() != "OK":
		style = theme.Faint
	}
	badge := " " + snap.Headline() + " "
	indent := strings.Repeat(" ", len(badge)+2)
	width := v.width - len(indent)
	verdict := wrap(theme, snap.Verdict, width)
	first := " " + style.Reverse(true).Bold(true).Render(badge) + " " + theme.Strong.Render(verdict[0])

	var second string
	failingRule := slices.IndexFunc(snap.Rules, func(r snapshot.RuleStatus) bool { return r.Problem != "" })
	switch {
	case hints.urgent:
		second = hints.render()
	case len(verdict) == 2 && ansi.StringWidth(verdict[1])+hints.width() < width:
		second = theme.Strong.Render(verdict[1]) + "  " + hints.render()
	case len(verdict) > 2:
		second = theme.Strong.Render(withPointerToFindings(v, verdict[1]+" "+verdict[2], width))
	case len(verdict) > 1:
		second = theme.Strong.Render(verdict[1])
	case failingRule >= 0:
		second = theme.Critical.Render(withPointerToFindings(v, snap.Rules[failingRule].ProblemText(), width))
	case len(hints.cell) > 0:
		second = hints.render()
	case len(snap.Findings) > 1:
		second = theme.Faint.Render(withPointerToFindings(v, snap.Findings[1].Text, width))
	case len(snap.Degradations) > 0:
		second = theme.Warning.Render(withPointerToFindings(v, snap.Degradations[0].Text(), width))
	}
	return []string{first, indent + second}
}

// withPointerToFindings names the findings page's key after the text, if the text is too long or that page has more to say.
func withPointerToFindings(v view, text string, width int) string {
	const pointer = " (i: more)"
	text = legible(v.theme, text)
	if ansi.StringWidth(text) <= width && max(len(v.snapshot.Findings), 1)+len(v.snapshot.Degradations) <= 2 {
		return text
	}
	return ansi.Truncate(text, width-len(pointer), v.theme.Glyphs.Ellipsis) + pointer
}

func severityStyle(theme *themes.Theme, severity snapshot.Severity) *lipgloss.Style {
	if severity == snapshot.Critical {
		return theme.Critical
	}
	return theme.Warning
}
