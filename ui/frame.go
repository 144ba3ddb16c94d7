package ui

import (
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/help"
	"charm.land/bubbles/v2/key"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// statusLine always has the sources, the cost and the data's age. The rest
// gives way when the terminal is narrow.
func (s *screen) statusLine() string {
	theme, snap := s.theme, s.snapshot
	cost := cell{{"  cost ", theme.Faint}, {units.FinePercent(snap.Cost), theme.Text}}
	if snap.Overrun {
		cost[1] = piece{cost[1].text + " OVER", theme.Critical}
	}
	age := snap.AgeMs + snapshot.Number(s.now.Sub(snap.Time).Milliseconds())
	if s.inPast() {
		age = snap.AgeMs
	}
	ageText := units.Millis(age)
	if age < 1000 {
		ageText = "<1s"
	}
	window := styled("  "+string(s.window), theme.Accent)
	if s.inPast() {
		window = s.pastStatus()
	} else if s.paused {
		window = append(window, piece{" PAUSED", theme.Warning})
	}
	sources := styled(snapshot.SourcesText(snap.Sources), theme.Text)
	if s.operator.ReadOnly {
		badge := " READ-ONLY "
		if s.replaying() {
			badge = " REPLAY "
		} else if in := snap.Input; in != nil && in.Offline {
			badge = map[bool]string{false: " OFFLINE ", true: " END "}[in.Ended]
		} else if s.width < 60 {
			badge = "RO"
		}
		sources = slices.Insert(sources, 0, piece{badge, theme.Accent.Reverse(true).Bold(true)}, piece{text: " "})
	}
	if tap := snap.Tap; tap != nil && tap.BadLines > 0 {
		sources = append(sources, piece{" " + units.Count(float64(tap.BadLines)) + " bad", theme.Warning})
	}
	right := slices.Concat(sources, s.inputLoss(), cost, cell{{"  age ", theme.Faint}, {ageText, theme.Text}}, window)

	if count := s.firing(); count > 0 && right.width()+12 < s.width {
		right = slices.Insert(right, 0, piece{units.Of(count, "alert") + "  ", theme.Critical})
	}

	const leastForTarget = 14
	left := cell{{" key", theme.Strong}, {"heat", theme.Heat(0.8).Bold(true)}}
	spare := func() int { return s.width - left.width() - right.width() - 3 }
	if spare() < 0 {
		left = nil
	}
	if spare() >= leastForTarget {
		left = append(left, piece{" " + shortened(theme, snap.Target, spare()-1), theme.Text})
	}
	if topology := "  " + snap.TopologyText(); spare() >= len(topology) {
		left = append(left, piece{topology, theme.Faint})
	}
	if clock := "  " + snap.Time.Local().Format(time.TimeOnly); spare() >= len(clock) && !s.inPast() {
		right = append(right, piece{clock, theme.Faint})
	}
	return left.render() + strings.Repeat(" ", max(spare()+2, 0)) + right.render()
}

// inputLoss is what a capture or a log has not counted.
func (s *screen) inputLoss() (loss cell) {
	in := s.snapshot.Input
	if in == nil {
		return nil
	}
	if in.Unmatched > 0 {
		loss = append(loss, piece{" " + units.Count(float64(in.Unmatched)) + " bad", s.theme.Warning})
	}
	if in.Sampled < 1 {
		loss = append(loss, piece{" of " + units.Percent(in.Sampled), s.theme.Warning})
	}
	if in.Lost > 0 {
		loss = append(loss, piece{" " + units.Percent(in.Lost) + " lost", s.theme.Warning})
	}
	return loss
}

// verdictLines is the verdict, then what is left of it or else what else there is to know.
func (s *screen) verdictLines() []string {
	theme, snap := s.theme, s.snapshot
	style := theme.Good
	switch {
	case len(snap.Findings) > 0:
		style = s.severityStyle(snap.Findings[0].Severity)
	case snap.Headline() != "OK":
		style = theme.Faint
	}
	badge := " " + snap.Headline() + " "
	indent := strings.Repeat(" ", len(badge)+2)
	room := s.width - len(indent)
	text := s.wrap(snap.Verdict, room)
	first := " " + style.Reverse(true).Bold(true).Render(badge) + " " + theme.Strong.Render(text[0])

	var second string
	hints, trouble := s.hints(), slices.IndexFunc(snap.Rules, func(m snapshot.RuleStatus) bool { return m.Problem != "" })
	switch {
	case s.unfinished != nil && len(hints) > 0:
		second = hints.render()
	case len(text) == 2 && ansi.StringWidth(text[1])+hints.width() < room:
		second = theme.Strong.Render(text[1]) + "  " + hints.render()
	case len(text) > 2:
		second = theme.Strong.Render(s.withMore(text[1]+" "+text[2], room))
	case len(text) > 1:
		second = theme.Strong.Render(text[1])
	case trouble >= 0:
		second = theme.Critical.Render(s.withMore(snap.Rules[trouble].ProblemText(), room))
	case len(hints) > 0:
		second = hints.render()
	case len(snap.Findings) > 1:
		second = theme.Faint.Render(s.withMore(snap.Findings[1].Text, room))
	case len(snap.Degradations) > 0:
		second = theme.Warning.Render(s.withMore(snap.Degradations[0].Text(), room))
	}
	return []string{first, indent + second}
}

// withMore points to the findings page if there is more than the text says, or than fits.
func (s *screen) withMore(text string, room int) string {
	const pointer = " (i: more)"
	text = legible(s.theme, text)
	if ansi.StringWidth(text) <= room && max(len(s.snapshot.Findings), 1)+len(s.snapshot.Degradations) <= 2 {
		return text
	}
	return ansi.Truncate(text, room-len(pointer), s.theme.Glyphs.Ellipsis) + pointer
}

func (s *screen) severityStyle(severity snapshot.Severity) lipgloss.Style {
	if severity == snapshot.Critical {
		return s.theme.Critical
	}
	return s.theme.Warning
}

func (s *screen) footer() string {
	if s.notice != "" && s.now.Before(s.noticeUntil) {
		return " " + s.theme.Accent.Render(shortened(s.theme, s.notice, s.width-2))
	}
	var shown []key.Binding
	for _, b := range s.bindings() {
		if b.modes&s.mode != 0 && b.brief != "" && (b.offered == nil || b.offered(s)) {
			b.SetHelp(b.Help().Key, b.brief)
			shown = append(shown, b.Binding)
		}
	}
	lead := ""
	switch {
	case s.mode == filtering:
		lead = s.filter.View()
	case s.mode == typingPassword:
		lead = s.password.Prompt
	case s.dialog != nil:
		lead = s.dialogPrompt()
	}
	if s.mode&(reading|confirming|told) != 0 && !s.pager.AtBottom() {
		shown = slices.Insert(shown, min(len(shown), 1), key.NewBinding(key.WithKeys("down"), key.WithHelp("down", "more")))
	}
	view := help.Model{ShortSeparator: "  ", Styles: help.Styles{ShortKey: s.theme.Accent, ShortDesc: s.theme.Faint}}
	// Help and quit come last, and stay.
	const kept = 2
	for len(shown) > kept && lipgloss.Width(view.ShortHelpView(shown)) >= s.width-lipgloss.Width(lead) {
		shown = slices.Delete(shown, len(shown)-kept-1, len(shown)-kept)
	}
	return lead + " " + view.ShortHelpView(shown)
}
