package ui

import (
	"fmt"
	"slices"
	"strconv"

	"charm.land/lipgloss/v2"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// view is a way to group the keys.
type view struct {
	title, column string
	groups        func(*snapshot.Snapshot) []snapshot.Group
	holds         func(name string, r *snapshot.Row) bool
	// none says why there may be no groups.
	none string
}

var views = []view{
	{"patterns", "PATTERN", func(s *snapshot.Snapshot) []snapshot.Group { return s.Patterns },
		func(name string, r *snapshot.Row) bool { return r.Pattern == name }, "No key was seen in this window."},
	{"slots and hash tags", "SLOT", func(s *snapshot.Snapshot) []snapshot.Group { return s.Slots },
		func(name string, r *snapshot.Row) bool { return r.Slot != nil && strconv.Itoa(*r.Slot) == name }, "None was seen. Only a cluster has slots."},
	{"callers", "CALLER", func(s *snapshot.Snapshot) []snapshot.Group { return s.Callers },
		func(name string, r *snapshot.Row) bool {
			is := func(p snapshot.NamedShare) bool { return p.Name == name }
			return string(r.SeenFrom) == name || slices.ContainsFunc(r.Callers, is) || slices.ContainsFunc(r.Instances, is)
		}, "None was seen. Only the sample and the tap know callers."},
}

// groupPanel takes the leaderboard's place while a view is chosen.
type groupPanel struct {
	view *view
	rows []snapshot.Group
	// pinned is the name that the cursor follows, once the user has moved it.
	pinned        *string
	cursor, first int
}

// within is a group whose keys the leaderboard is narrowed to.
type within struct {
	view  *view
	group snapshot.Group
}

func (p *groupPanel) update(snap *snapshot.Snapshot, room int) {
	if p.view == nil {
		return
	}
	p.rows = p.view.groups(snap)
	if at := slices.IndexFunc(p.rows, func(g snapshot.Group) bool { return p.pinned != nil && g.Name == *p.pinned }); at >= 0 {
		p.cursor = at
	}
	p.cursor = max(min(p.cursor, len(p.rows)-1), 0)
	p.first = scrolled(p.first, p.cursor, len(p.rows), room)
}

func (p *groupPanel) selected() *snapshot.Group {
	if p.view == nil || len(p.rows) == 0 {
		return nil
	}
	return &p.rows[p.cursor]
}

func (p *groupPanel) move(by int) {
	if len(p.rows) > 0 {
		p.cursor = min(max(p.cursor+by, 0), len(p.rows)-1)
		p.pinned = &p.rows[p.cursor].Name
	}
}

// lowerPanel is the one under the nodes.
func (s *screen) lowerPanel() mode {
	if s.groups.view != nil {
		return onGroups
	}
	return onKeys
}

func (s *screen) showView(v *view, pinned *string) {
	s.groups, s.board.within = groupPanel{view: v, pinned: pinned}, nil
	s.mode, s.focus = s.lowerPanel(), s.lowerPanel()
	s.board.update(s.snapshot)
}

// nextView passes over the slots where there are none.
func (s *screen) nextView() {
	at := slices.IndexFunc(views, func(v view) bool { return s.groups.view != nil && v.title == s.groups.view.title }) + 1
	if at < len(views) && views[at].column == "SLOT" && s.snapshot.Topology != "cluster" {
		at++
	}
	if at == len(views) {
		s.showView(nil, nil)
	} else {
		s.showView(&views[at], nil)
	}
}

func (s *screen) drillDown() {
	if g := s.groups.selected(); g != nil {
		chosen := &within{s.groups.view, *g}
		s.showView(nil, nil)
		s.board.within, s.board.pinned = chosen, nil
		s.board.update(s.snapshot)
	}
}

func (s *screen) groupsView(width, height int) []string {
	p := &s.groups
	t := newTable(s.theme, width, s.groupColumns())
	lines := []string{t.header("OPS/S")}
	if len(p.rows) == 0 {
		return append(lines, s.theme.Faint.Render("  "+p.view.none))
	}
	for at := p.first; at < min(len(p.rows), p.first+height-1); at++ {
		lines = append(lines, t.row(&p.rows[at], at == p.cursor && s.focus == onGroups))
	}
	return lines
}

func (s *screen) groupColumns() []column[*snapshot.Group] {
	theme, rows := s.theme, s.groups.rows
	style := func(g *snapshot.Group) lipgloss.Style {
		if g.Hot {
			return theme.Strong
		}
		return theme.Text
	}
	figure := func(title string, width, optional int, text func(*snapshot.Group) string) column[*snapshot.Group] {
		return column[*snapshot.Group]{title: title, width: width, optional: optional, cell: func(g *snapshot.Group, width int) cell {
			return styled(shortened(theme, text(g), width), style(g))
		}}
	}
	columns := []column[*snapshot.Group]{
		{title: s.groups.view.column, width: 18, grows: 56, left: true, cell: func(g *snapshot.Group, width int) cell {
			return styled(shortened(theme, g.Title(200), width), style(g))
		}},
		{width: 3, cell: func(g *snapshot.Group, _ int) cell { return s.hotCell(g.Hot) }},
		figure("OPS/S", 6, 0, func(g *snapshot.Group) string { return units.Count(g.Ops) }),
		figure(theme.Glyphs.PlusMinus, 4, 3, func(g *snapshot.Group) string { return units.Margin(g.Margin()) }),
		figure("WRITE", 5, 4, func(g *snapshot.Group) string { return units.Percent(g.WriteFraction) }),
	}
	if slices.ContainsFunc(rows, func(g snapshot.Group) bool { return g.DistinctKeys.Known() }) {
		columns = append(columns, figure("KEYS", 6, 2, func(g *snapshot.Group) string { return units.Count(g.DistinctKeys) }))
	}
	if slices.ContainsFunc(rows, func(g snapshot.Group) bool { return g.CPU.Known() }) {
		columns = append(columns,
			figure("BYTES", 8, 5, func(g *snapshot.Group) string { return units.Bandwidth(g.Bandwidth) }),
			figure("CPU", 5, 6, func(g *snapshot.Group) string { return units.Percent(g.CPU) }))
	}
	if len(s.snapshot.Nodes) > 1 {
		columns = append(columns, figure("MOST ON", max(s.labelWidth(), 7), 1, func(g *snapshot.Group) string { return s.label(g.Node) }))
	}
	return append(columns, figure("SHARE", 5, 0, func(g *snapshot.Group) string { return units.Percent(g.Share) }))
}

func (s *screen) groupDetails(g *snapshot.Group, width int) []string {
	source := string(g.Source)
	if !g.Source.SeesEveryKey() && g.Source != snapshot.SlotStats {
		source += ", so only its leading keys count"
	}
	fields := []field{
		{"rate", fmt.Sprintf("%s ops/s (%s to %s)", units.Count(g.Ops), units.Count(g.OpsLow), units.Count(g.OpsHigh))},
		{"most on", fmt.Sprintf("%s, of which it is %s", g.Node, units.Percent(g.Share))},
		{"writes", units.Percent(g.WriteFraction)},
		{"source", source},
	}
	if g.DistinctKeys.Known() {
		fields = append(fields, field{"keys", units.Count(g.DistinctKeys) + " or more in the last minute"})
	}
	if g.CPU.Known() {
		fields = append(fields, field{"counted", fmt.Sprintf("%s keys, %s, %s of a core", units.Count(g.StoredKeys), units.Bandwidth(g.Bandwidth), units.Percent(g.CPU))})
	}
	return append([]string{s.theme.Strong.Render(shortened(s.theme, g.Title(200), width))}, s.fields(width, fields...)...)
}
