package ui

import (
	"fmt"
	"slices"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model"
)

// mitigationPanel lists the rules in force, whoever made them.
type mitigationPanel struct {
	rows []model.Mitigation
	// id is the one under the cursor.
	id    string
	first int
}

func (p *mitigationPanel) update(snapshot *model.Snapshot, room int) {
	p.rows = snapshot.Mitigations
	p.move(0)
	p.first = scrolled(p.first, p.cursor(), len(p.rows), room)
}

func (p *mitigationPanel) cursor() int {
	return max(slices.IndexFunc(p.rows, func(m model.Mitigation) bool { return m.ID == p.id }), 0)
}

func (p *mitigationPanel) move(by int) {
	if len(p.rows) > 0 {
		p.id = p.rows[min(max(p.cursor()+by, 0), len(p.rows)-1)].ID
	}
}

func (p *mitigationPanel) selected() *model.Mitigation { return &p.rows[p.cursor()] }

func (s *screen) mitigationsView(room int) []string {
	if room == 0 {
		return nil
	}
	p, title := &s.mitigations, "mitigations"
	if len(p.rows) > room {
		title += fmt.Sprintf(" %d-%d of %d", p.first+1, p.first+room, len(p.rows))
	}
	t := newTable(s.theme, s.width, s.mitigationColumns())
	lines := []string{s.rule(title, s.width), t.header("-")}
	for at := p.first; at < p.first+room; at++ {
		lines = append(lines, t.row(&p.rows[at], s.focus == onMitigations && at == p.cursor()))
	}
	return lines
}

func (s *screen) mitigationColumns() []column[*model.Mitigation] {
	theme := s.theme
	// Each is as wide as its widest cell, which leaves the most for the key.
	text := func(title string, optional int, left bool, text func(*model.Mitigation) string) column[*model.Mitigation] {
		width := len(title)
		for i := range s.mitigations.rows {
			width = max(width, ansi.StringWidth(legible(theme, text(&s.mitigations.rows[i]))))
		}
		return column[*model.Mitigation]{title: title, width: width, left: left, optional: optional, cell: func(m *model.Mitigation, _ int) cell {
			if title == "EFFECT" {
				return styled(text(m), s.effectStyle(m))
			}
			return styled(legible(theme, text(m)), theme.Text)
		}}
	}
	change := func(before, now model.Figure) string {
		return fmt.Sprintf("%6s%s%-6s", units.Count(before), theme.Glyphs.Becomes, units.Count(now))
	}
	return []column[*model.Mitigation]{
		{title: "KEY", width: 12, grows: 40, left: true, cell: func(m *model.Mitigation, width int) cell {
			return styled(shortened(theme, m.Subject(200), width), theme.Text)
		}},
		text("RULE", 0, true, func(m *model.Mitigation) string { return string(m.Kind) }),
		text("TERMS", 5, true, func(m *model.Mitigation) string { return m.Terms }),
		text("LEFT", 1, false, func(m *model.Mitigation) string { return units.Duration(m.Expires.Sub(s.snapshot.Time)) }),
		text("FOLLOW", 2, false, (*model.Mitigation).FollowingText),
		text("  KEY OPS/S", 4, true, func(m *model.Mitigation) string { return change(m.KeyOpsBefore, m.KeyOps) }),
		text("  NODE OPS/S", 3, true, func(m *model.Mitigation) string { return change(m.NodeOpsBefore, m.NodeOps) }),
		text("EFFECT", 0, true, (*model.Mitigation).EffectText),
		text("BY", 6, true, func(m *model.Mitigation) string { return m.By }),
	}
}

func (s *screen) effectStyle(m *model.Mitigation) lipgloss.Style {
	switch {
	case m.Problem != "":
		return s.theme.Critical
	case m.Effect == model.Relieved:
		return s.theme.Good
	}
	return s.theme.Faint
}

func (s *screen) mitigationDetails(m *model.Mitigation, width int) []string {
	when := func(at time.Time) string { return at.Local().Format(time.DateTime) }
	effect := m.EffectText()
	if m.Problem != "" {
		effect += ": " + m.Problem
	}
	fields := []field{
		{"rule", fmt.Sprintf("%s, %s", m.Kind, m.Terms)},
		{"where", fmt.Sprintf("db %d on %s", m.DB, m.Node)},
		{"effect", effect},
		{"key", fmt.Sprintf("from %s to %s ops/s", units.Count(m.KeyOpsBefore), units.Count(m.KeyOps))},
		{"node", fmt.Sprintf("from %s to %s ops/s", units.Count(m.NodeOpsBefore), units.Count(m.NodeOps))},
		{"follow", m.FollowingText() + " instances"},
		{"change", m.ID + " by " + m.By},
		{"from", when(m.Starts)},
		{"until", when(m.Expires)},
	}
	if m.Keeper != "" {
		fields[5] = field{"keeper", string(m.Keeper)}
	}
	for _, c := range m.Copies {
		fields = append(fields, field{"copy", c.Brief(120) + " on " + c.Node})
	}
	return append([]string{s.theme.Strong.Render(shortened(s.theme, m.Subject(200), width))}, s.fields(width, fields...)...)
}
