package ui

import (
	"cmp"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/internal/base/escape"
)

// noValue stands for an empty setting, since typing nothing leaves one as it is.
const noValue = "-"

func (d *dialog) settings() []*actions.Setting { return d.request.Action.Remedy().Settings }

// value is a setting as the plan has it, with what was left to keyheat filled in.
func (d *dialog) value(setting *actions.Setting) string {
	if d.plan != nil {
		return setting.Get(&d.plan.Request.Settings)
	}
	return setting.Get(&d.request.Settings)
}

func (s *screen) editField(field int) tea.Cmd {
	d := s.dialog
	if len(d.settings()) == 0 {
		return nil
	}
	s.mode, d.word, d.field = editing, "", (field+len(d.settings()))%len(d.settings())
	d.input.Reset()
	s.pager.GotoTop()
	return d.input.Focus()
}

// keepField takes what was typed, if anything. It reports whether that would do.
func (s *screen) keepField() bool {
	d := s.dialog
	setting, settings, text := d.settings()[d.field], d.request.Settings, strings.TrimSpace(d.input.Value())
	if text == "" {
		return true
	}
	if text == noValue {
		text = ""
	}
	if err := setting.Set(&settings, text); err != nil {
		s.tell(setting.Name + ": " + err.Error())
		return false
	}
	// The plan in view is no longer the one that was asked for.
	d.request.Settings, d.plan, d.remarks = settings, nil, nil
	return true
}

func (s *screen) nextField(by int) tea.Cmd {
	if !s.keepField() {
		return nil
	}
	return s.editField(s.dialog.field + by)
}

func (s *screen) endEditing() tea.Cmd {
	if !s.keepField() {
		return nil
	}
	return s.askForPlan()
}

func (s *screen) settingLines(width int) (lines []string) {
	d, theme := s.dialog, s.theme
	line := theme.Faint.Render(padded("settings", dialogLabelWidth))
	for i, setting := range d.settings() {
		value := shortened(theme, escape.Text(cmp.Or(d.value(setting), noValue)), width/3)
		text := theme.Faint.Render(setting.Name+" ") + theme.Accent.Render(value)
		if s.mode == editing && i == d.field {
			d.input.SetWidth(min(max(len(value), len(d.input.Value())), width/3))
			d.input.Placeholder = value
			text = theme.Strong.Render(setting.Name+" [") + d.input.View() + theme.Strong.Render("]")
		}
		if i > 0 && ansi.StringWidth(line+text) > width {
			lines, line = append(lines, line), padded("", dialogLabelWidth)
		}
		line += text + "  "
	}
	if len(d.settings()) > 0 {
		lines = append(lines, line)
	}
	if s.mode == editing {
		help := strings.ReplaceAll(d.settings()[d.field].Help, "`", "")
		lines = append(lines, s.labelled(dialogLabelWidth, width, field{"", "Type " + help + "."})...)
	}
	return lines
}
