package ui

import (
	"fmt"
	"slices"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// mitigationPanel lists the rules in force, whoever made them.
type mitigationPanel struct {
	rows []snapshot.RuleStatus
	// id is the one under the cursor.
	id    string
	first int
}

func (p *mitigationPanel) update(snap *snapshot.Snapshot, room int) {
	p.rows = snap.Rules
	p.move(0)
	p.first = scrolled(p.first, p.cursor(), len(p.rows), room)
}

func (p *mitigationPanel) cursor() int {
	return max(slices.IndexFunc(p.rows, func(m snapshot.RuleStatus) bool { return m.ID == p.id }), 0)
}

func (p *mitigationPanel) move(by int) {
	if len(p.rows) > 0 {
		p.id = p.rows[min(max(p.cursor()+by, 0), len(p.rows)-1)].ID
	}
}

func (p *mitigationPanel) selected() *snapshot.RuleStatus { return &p.rows[p.cursor()] }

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

func (s *screen) mitigationColumns() []column[*snapshot.RuleStatus] {
	theme := s.theme
	// Each is as wide as its widest cell, which leaves the most for the key.
	text := func(title string, optional int, left bool, text func(*snapshot.RuleStatus) string) column[*snapshot.RuleStatus] {
		width := len(title)
		for i := range s.mitigations.rows {
			width = max(width, ansi.StringWidth(legible(theme, text(&s.mitigations.rows[i]))))
		}
		return column[*snapshot.RuleStatus]{title: title, width: width, left: left, optional: optional, cell: func(m *snapshot.RuleStatus, _ int) cell {
			if title == "EFFECT" {
				return styled(text(m), s.effectStyle(m))
			}
			return styled(legible(theme, text(m)), theme.Text)
		}}
	}
	change := func(before, now snapshot.Number) string {
		return fmt.Sprintf("%6s%s%-6s", units.Count(before), theme.Glyphs.Becomes, units.Count(now))
	}
	return []column[*snapshot.RuleStatus]{
		{title: "KEY", width: 12, grows: 40, left: true, cell: func(m *snapshot.RuleStatus, width int) cell {
			return styled(shortened(theme, m.KeysText(200), width), theme.Text)
		}},
		text("RULE", 0, true, func(m *snapshot.RuleStatus) string { return string(m.Kind) }),
		text("TERMS", 5, true, func(m *snapshot.RuleStatus) string { return m.Terms }),
		text("LEFT", 1, false, func(m *snapshot.RuleStatus) string { return units.Duration(m.Expires.Sub(s.snapshot.Time)) }),
		text("FOLLOW", 2, false, (*snapshot.RuleStatus).FollowingText),
		text("  KEY OPS/S", 4, true, func(m *snapshot.RuleStatus) string { return change(m.KeyOpsBefore, m.KeyOps) }),
		text("  NODE OPS/S", 3, true, func(m *snapshot.RuleStatus) string { return change(m.NodeOpsBefore, m.NodeOps) }),
		text("EFFECT", 0, true, (*snapshot.RuleStatus).EffectText),
		text("BY", 6, true, func(m *snapshot.RuleStatus) string { return m.By }),
	}
}

func (s *screen) effectStyle(m *snapshot.RuleStatus) lipgloss.Style {
	switch {
	case m.Problem != "":
		return s.theme.Critical
	case m.Effect == snapshot.Relieved:
		return s.theme.Good
	}
	return s.theme.Faint
}

func (s *screen) mitigationDetails(m *snapshot.RuleStatus, width int) []string {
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
	if m.Refresher != "" {
		fields[5] = field{"keeper", string(m.Refresher)}
	}
	for _, c := range m.Copies {
		fields = append(fields, field{"copy", c.Short(120) + " on " + c.Node})
	}
	return append([]string{s.theme.Strong.Render(shortened(s.theme, m.KeysText(200), width))}, s.fields(width, fields...)...)
}
