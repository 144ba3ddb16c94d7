package ui

import (
	"cmp"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/model/snapshot"
)

const dialogLabelWidth = 11

// dialogPage has the guards first, so that they are in view however small the screen.
func (s *screen) dialogPage(width int) (lines []string) {
	d, theme := s.dialog, s.theme
	remarkStyle := theme.Warning
	if d.failed {
		remarkStyle = theme.Critical
	}
	for _, remark := range d.remarks {
		for _, line := range s.wrap(remark, width) {
			lines = append(lines, remarkStyle.Render(line))
		}
	}
	if s.mode == told || d.failed && len(d.settings()) == 0 {
		return lines
	}
	title := string(d.request.Action)
	if d.plan != nil {
		title = d.plan.Title
	} else if len(d.settings()) > 0 {
		title += " " + snapshot.Key{Text: escape.Key(d.request.Key)}.Short(120)
	}
	for _, line := range s.wrap(title, width) {
		lines = append(lines, theme.Strong.Render(line))
	}
	if d.plan == nil {
		return append(lines, s.settingLines(width)...)
	}
	for _, g := range d.plan.Guards {
		style, label := theme.Critical, g.Level.String()
		if g.Level == actions.Warning {
			style = theme.Warning
		}
		for _, line := range s.wrap(g.Text(), width-dialogLabelWidth) {
			lines, label = append(lines, style.Render(padded(label, dialogLabelWidth)+line)), ""
		}
	}
	lines = append(lines, s.settingLines(width)...)
	for _, l := range d.plan.Lines {
		lines = append(lines, s.labelled(dialogLabelWidth, width, field{l.Label, l.Text})...)
	}
	label := "commands"
	for _, command := range d.plan.Commands {
		lines, label = append(lines, s.labelled(dialogLabelWidth, width, field{label, command})...), ""
	}
	return lines
}

// dialogPrompt begins the footer with what the dialog waits for.
func (s *screen) dialogPrompt() string {
	d, theme := s.dialog, s.theme
	switch {
	case s.mode == planning:
		return theme.Faint.Render(" Looking at the servers. ")
	case s.mode == applying:
		return theme.Accent.Render(" Applying" + *s.progress.Load() + ". ")
	case s.mode != confirming || d.plan == nil:
		return ""
	case d.plan.Level() == actions.Refusal:
		return theme.Critical.Render(" Refused. ")
	case d.risky() && d.armed:
		return theme.Critical.Render(" Type "+actions.ForceWord+": ") + theme.Strong.Render(padded(cmp.Or(d.word, "_"), len(actions.ForceWord)+1))
	}
	return ""
}
