package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// nodePanel is the list of nodes with their heat bars.
type nodePanel struct {
	rows []*snapshot.Node
	// addr is the node under the cursor.
	addr  string
	first int
}

// update keeps the nodes in their places if all fit, and else puts the hottest first.
func (p *nodePanel) update(snap *snapshot.Snapshot, room int, focused bool) {
	p.rows = p.rows[:0]
	for i := range snap.Nodes {
		p.rows = append(p.rows, &snap.Nodes[i])
	}
	if len(p.rows) > room {
		slices.SortStableFunc(p.rows, func(a, b *snapshot.Node) int { return cmp.Compare(urgency(b), urgency(a)) })
	}
	if snap.Node(p.addr) == nil && len(p.rows) > 0 {
		p.addr = p.rows[0].Addr
	}
	if p.first = scrolled(p.first, p.cursor(), len(p.rows), room); !focused {
		p.first = 0
	}
}

// urgency ranks a hot node above a dead one, of which there may be many. Heat
// counts in steps, so that like nodes do not swap places from frame to frame.
func urgency(n *snapshot.Node) int {
	steps := int(8 * n.Heat.Or(0))
	switch {
	case n.Skewed || n.Saturated:
		return 200 + steps
	case n.State != snapshot.Up:
		return 100
	}
	return steps
}

func (p *nodePanel) cursor() int {
	return max(slices.IndexFunc(p.rows, func(n *snapshot.Node) bool { return n.Addr == p.addr }), 0)
}

func (p *nodePanel) move(by int) {
	if len(p.rows) > 0 {
		p.addr = p.rows[min(max(p.cursor()+by, 0), len(p.rows)-1)].Addr
	}
}

func (s *screen) nodesView(room int) []string {
	p := &s.nodes
	t := newTable(s.theme, s.width, s.nodeColumns())
	lines := []string{t.header("-")}
	for _, n := range p.rows[p.first:min(p.first+room, len(p.rows))] {
		lines = append(lines, t.row(n, s.focus == onNodes && n.Addr == p.addr))
	}
	return lines
}

// nodesTitle counts the nodes that do not fit, and the trouble among them all.
func (s *screen) nodesTitle(room int) string {
	title, total := "nodes", len(s.nodes.rows)
	if total <= room {
		return title
	}
	title += fmt.Sprintf(" %d-%d of %d, hottest first", s.nodes.first+1, s.nodes.first+room, total)
	silent := 0
	for _, n := range s.nodes.rows {
		if !n.Up {
			silent++
		}
	}
	if silent > 0 {
		title += fmt.Sprintf(", %d not answering", silent)
	}
	return title
}

func (s *screen) nodeColumns() []column[*snapshot.Node] {
	theme := s.theme
	figure := func(title string, width, optional int, text func(*snapshot.Node) string) column[*snapshot.Node] {
		return column[*snapshot.Node]{title: title, width: width, optional: optional, cell: func(n *snapshot.Node, _ int) cell {
			return styled(text(n), s.nodeStyle(n))
		}}
	}
	var busiest snapshot.Number
	for _, n := range s.nodes.rows {
		busiest = max(busiest, peak(n.Trend[:]))
	}
	columns := []column[*snapshot.Node]{
		{title: "NODE", width: s.labelWidth(), left: true, cell: func(n *snapshot.Node, width int) cell {
			return styled(shortened(theme, n.Label, width), s.nodeStyle(n))
		}},
		{width: 3, optional: 2, cell: func(n *snapshot.Node, _ int) cell { return styled(string(n.Role[:min(len(n.Role), 3)]), theme.Faint) }},
		figure("OPS/S", 6, 0, func(n *snapshot.Node) string { return units.Count(n.Ops) }),
		{title: "HEAT", width: min(max(s.width/4, 11), 30), grows: 80, left: true, cell: s.heatCell},
		{width: 5, left: true, cell: s.flagCell},
		figure("CPU", 5, 1, func(n *snapshot.Node) string { return units.Percent(n.CPU) }),
		figure("NET IN", 8, 8, func(n *snapshot.Node) string { return units.Bandwidth(n.NetIn) }),
		figure("NET OUT", 8, 3, func(n *snapshot.Node) string { return units.Bandwidth(n.NetOut) }),
		figure("CLIENTS", 7, 7, func(n *snapshot.Node) string { return units.Count(n.Clients) }),
		figure("MEMORY", 6, 9, func(n *snapshot.Node) string { return units.Bytes(n.Memory) }),
		figure("HITS", 5, 11, func(n *snapshot.Node) string { return units.Percent(n.HitRate) }),
		figure("LATENCY", 7, 6, func(n *snapshot.Node) string { return units.Millis(n.LatencyMs) }),
		figure("KEYS", 6, 12, func(n *snapshot.Node) string { return units.Count(n.DistinctKeys) }),
	}
	if slices.ContainsFunc(s.nodes.rows, func(n *snapshot.Node) bool { return n.Role == snapshot.Replica }) {
		columns = append(columns, figure("LAG", 5, 10, (*snapshot.Node).LagText))
	}
	if len(s.nodes.rows) > 1 {
		columns = append(columns, figure("SKEW", 4, 4, func(n *snapshot.Node) string {
			if !n.Skew.Worst.Known() {
				return ""
			}
			return units.Times(n.Skew.Worst)
		}))
	}
	return append(columns, column[*snapshot.Node]{title: "TREND", width: s.trendWidth(), left: true, optional: 5, cell: func(n *snapshot.Node, width int) cell {
		return styled(sparkline(theme, n.Trend, busiest, width), theme.Heat(float64(n.Heat)))
	}})
}

// heatCell never draws a bar for a node that does not answer: a short one would say cool.
func (s *screen) heatCell(n *snapshot.Node, width int) cell {
	if !n.Up {
		word, style := strings.ToUpper(string(n.State))+" ", s.theme.Critical
		if n.State == snapshot.Connecting {
			style = s.theme.Faint
		}
		return styled((word + strings.Repeat("x", width))[:width], style)
	}
	var part snapshot.Number
	if g := s.groups.selected(); g != nil && g.Node == n.Addr {
		part = g.Share
	} else if row := s.board.selected(); row != nil && row.Node == n.Addr && s.groups.view == nil {
		// A bar that is long for its bytes is shared out by bytes.
		if part = row.Share; n.Skew.WorstOf == snapshot.ByBandwidth {
			part = min(row.Bandwidth/(n.NetIn+n.NetOut), 1).Or(part)
		}
	}
	return heatBar(s.theme, n.Heat, part, width)
}

func (s *screen) flagCell(n *snapshot.Node, _ int) cell {
	switch {
	case n.State == snapshot.Slow:
		return styled("SLOW", s.theme.Critical)
	case n.Skewed || n.Saturated:
		return styled("HOT", s.theme.Critical)
	case n.Blind != "":
		return styled("BLIND", s.theme.Warning)
	}
	return nil
}

func (s *screen) nodeStyle(n *snapshot.Node) lipgloss.Style {
	switch {
	case n.Skewed || n.Saturated || n.State != snapshot.Up:
		return s.theme.Strong
	case n.Role == snapshot.Replica && !(n.Ops >= 1):
		return s.theme.Faint
	}
	return s.theme.Text
}

func (s *screen) label(addr string) string {
	if n := s.snapshot.Node(addr); n != nil {
		return n.Label
	}
	return addr
}

func (s *screen) labelWidth() int {
	width := len("NODE")
	for i := range s.snapshot.Nodes {
		width = max(width, len(s.snapshot.Nodes[i].Label))
	}
	return min(width, max(s.width/4-1, 8))
}

func (s *screen) trendWidth() int {
	if s.width < 100 {
		return 8
	}
	return len(snapshot.Trend{})
}
