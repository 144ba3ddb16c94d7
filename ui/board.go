package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"charm.land/lipgloss/v2"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// order is a way to sort the leaderboard, named by the column that shows it.
type order struct {
	column  string
	compare func(a, b *snapshot.Row) int
}

func largest(figure func(*snapshot.Row) snapshot.Number) func(a, b *snapshot.Row) int {
	return func(a, b *snapshot.Row) int { return cmp.Compare(figure(b), figure(a)) }
}

var orders = []order{
	{"OPS/S", snapshot.ByOps.Compare},
	{"BYTES", snapshot.ByBytes.Compare},
	{"CPU", snapshot.ByCPU.Compare},
	{"SHARE", largest(func(r *snapshot.Row) snapshot.Number { return r.Share })},
	{"WRITE", largest(func(r *snapshot.Row) snapshot.Number { return r.Writes })},
	{"SIZE", largest(func(r *snapshot.Row) snapshot.Number { return r.Size })},
	{"KEY", func(a, b *snapshot.Row) int { return cmp.Compare(a.Text, b.Text) }},
}

// board is the leaderboard of keys.
type board struct {
	order        int
	filter, node string
	within       *within

	rows          []*snapshot.Row
	cursor, first int
	// pinned is the key that the cursor follows. Until the user chooses one,
	// the cursor stays on the verdict's key, or else on top.
	pinned *snapshot.Key
}

func (b *board) admits(key snapshot.Key) bool {
	return (b.node == "" || key.Node == b.node) &&
		(b.filter == "" || strings.Contains(strings.ToLower(key.Text), strings.ToLower(b.filter)))
}

func (b *board) update(snap *snapshot.Snapshot) {
	b.rows = b.rows[:0]
	for i := range snap.Keys {
		if row := &snap.Keys[i]; b.admits(row.Key) && (b.within == nil || b.within.view.holds(b.within.group.Name, row)) {
			b.rows = append(b.rows, row)
		}
	}
	slices.SortStableFunc(b.rows, orders[b.order].compare)
	b.rows = snapshot.GroupCopies(b.rows, b.admits)

	if b.pinned == nil || !b.admits(*b.pinned) {
		b.pinned, b.cursor = nil, 0
		if findings := snap.Findings; len(findings) > 0 && findings[0].Key != nil && b.order == 0 {
			b.cursor = max(slices.IndexFunc(b.rows, func(r *snapshot.Row) bool { return r.Key == *findings[0].Key }), 0)
		}
		return
	}
	// A key of which only copies or parts were seen has a row with no node.
	isPinned := func(r *snapshot.Row) bool {
		return r.SameKey(*b.pinned) && (r.Node == b.pinned.Node || r.Node == "" || b.pinned.Node == "")
	}
	if at := slices.IndexFunc(b.rows, isPinned); at >= 0 {
		b.cursor = at
		return
	}
	// The cursor must not slip onto another key just because its own was not seen.
	b.cursor = min(b.cursor, len(b.rows))
	b.rows = slices.Insert(b.rows, b.cursor, snapshot.UnknownRow(*b.pinned))
}

func (b *board) selected() *snapshot.Row {
	if len(b.rows) == 0 {
		return nil
	}
	return b.rows[b.cursor]
}

func (b *board) move(by int) {
	if len(b.rows) > 0 {
		b.cursor = min(max(b.cursor+by, 0), len(b.rows)-1)
		b.pinned = &b.rows[b.cursor].Key
	}
}

func (s *screen) boardView(width, height int) []string {
	b := &s.board
	t := newTable(s.theme, width, s.boardColumns())
	lines := []string{t.header(orders[b.order].column)}
	if len(b.rows) == 0 {
		return append(lines, s.theme.Faint.Render("  "+s.whyNoKeys()))
	}
	for at := b.first; at < min(len(b.rows), b.first+height-1); at++ {
		lines = append(lines, t.row(b.rows[at], at == b.cursor && s.focus == onKeys))
	}
	return lines
}

func (s *screen) whyNoKeys() string {
	switch {
	case s.board.filter != "" || s.board.node != "" || s.board.within != nil:
		return "None of the leading keys matches. Press esc to see them all."
	case s.snapshot.Has(snapshot.Blind):
		return "The keys cannot be seen. Press i for why."
	case !s.snapshot.Settled:
		return ""
	}
	return "No command with a key was seen in this window."
}

func (s *screen) boardColumns() []column[*snapshot.Row] {
	theme := s.theme
	figure := func(title string, width, optional int, text func(*snapshot.Row) string) column[*snapshot.Row] {
		if title == orders[s.board.order].column {
			width, optional = max(width, len(title)+1), 0
		}
		return column[*snapshot.Row]{title: title, width: width, optional: optional, cell: func(r *snapshot.Row, width int) cell {
			return styled(shortened(theme, text(r), width), s.rowStyle(r))
		}}
	}
	columns := []column[*snapshot.Row]{
		{title: "KEY", width: 18, grows: 56, left: true, cell: func(r *snapshot.Row, width int) cell {
			if r.CopyOf != nil {
				return cell{{theme.Glyphs.Branch, theme.Faint}, {shortened(theme, r.Display(), width-2), s.rowStyle(r)}}
			}
			return styled(shortened(theme, r.Display(), width), s.rowStyle(r))
		}},
		{width: 3, cell: func(r *snapshot.Row, _ int) cell { return s.hotCell(r.Hot) }},
	}
	if slices.ContainsFunc(s.snapshot.Keys, func(r snapshot.Row) bool { return r.DB != 0 }) {
		columns = append(columns, figure("DB", 2, 0, func(r *snapshot.Row) string { return strconv.Itoa(r.DB) }))
	}
	if len(s.snapshot.Nodes) > 1 {
		columns = append(columns, figure("NODE", s.labelWidth(), 1, func(r *snapshot.Row) string { return s.label(r.Node) }))
	}
	opsWidth, bytesOptional := 6, 7
	if slices.ContainsFunc(s.snapshot.Keys, func(r snapshot.Row) bool { return r.Derived.Ops }) {
		opsWidth++
	}
	if s.snapshot.Has(snapshot.BigAndHot) {
		bytesOptional = 2
	}
	columns = append(columns, figure("OPS/S", opsWidth, 0, (*snapshot.Row).OpsText))
	if slices.ContainsFunc(s.snapshot.Keys, func(r snapshot.Row) bool { return r.Demand() > r.Ops }) {
		columns = append(columns, column[*snapshot.Row]{title: "LOCAL", width: 6, cell: func(r *snapshot.Row, _ int) cell {
			if spared := r.Demand() - r.Ops; spared > 0 {
				return styled(units.Count(spared), theme.Good)
			}
			return nil
		}})
	}
	return append(columns,
		figure(theme.Glyphs.PlusMinus, 4, 2, (*snapshot.Row).MarginText),
		figure("SHARE", 5, 0, func(r *snapshot.Row) string { return units.Percent(r.Share) }),
		figure("WRITE", 5, 3, func(r *snapshot.Row) string { return units.Percent(r.WriteFraction) }),
		figure("BYTES", 8, bytesOptional, (*snapshot.Row).BandwidthText),
		figure("CPU", 5, 10, (*snapshot.Row).CPUText),
		figure("COMMAND", 8, 8, func(r *snapshot.Row) string {
			if len(r.Commands) == 0 {
				return units.Unknown
			}
			return r.Commands[0].Name
		}),
		figure("TYPE", 6, 9, func(r *snapshot.Row) string { return cmp.Or(string(r.Type), units.Unknown) }),
		figure("SIZE", 5, 5, (*snapshot.Row).SizeText),
		figure("TTL", 5, 6, (*snapshot.Row).TTLText),
		column[*snapshot.Row]{title: "TREND", width: s.trendWidth(), left: true, optional: 4, cell: func(r *snapshot.Row, width int) cell {
			style := theme.Faint
			if r.Hot {
				style = theme.Heat(1)
			}
			return styled(sparkline(theme, r.Trend, peak(r.Trend[:])*trendHeadroom(r), width), style)
		}},
	)
}

func (s *screen) hotCell(hot bool) cell {
	if hot {
		return styled("HOT", s.theme.Critical)
	}
	return nil
}

// trendHeadroom keeps the trend of an ordinary key low, so that a steady
// trickle does not look like a flood.
func trendHeadroom(r *snapshot.Row) snapshot.Number {
	if r.Hot {
		return 1
	}
	return 2
}

func (s *screen) rowStyle(r *snapshot.Row) lipgloss.Style {
	switch {
	case r.Hot:
		return s.theme.Strong
	case !(r.OpsLow > 0 || r.Local > 0) || r.Stale():
		return s.theme.Faint
	}
	return s.theme.Text
}

// boardTitle says what the leaderboard leaves out.
func (s *screen) boardTitle() string {
	b, title := &s.board, "keys"
	if b.within != nil {
		title += " of " + strings.ToLower(b.within.view.column) + " " + b.within.group.Title(60)
	}
	if b.node != "" {
		title += " on " + s.label(b.node)
	}
	if b.filter != "" {
		title += fmt.Sprintf(" with %q", b.filter)
	}
	return title
}
