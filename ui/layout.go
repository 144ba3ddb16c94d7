package ui

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

const (
	minWidth, minHeight = 40, 12
	// The status line and the verdict's two above, the footer below.
	frameLines = 4
	// A title and a row of headings for each panel.
	panelLines = 2

	sidePaneFrom, sidePaneWidth = 130, 44
)

// mitigationRoom is how many rules are shown. With none there is no panel.
func (s *screen) mitigationRoom() int {
	const fromHeight, linesForEach = 16, 8
	if s.height < fromHeight {
		return 0
	}
	return min(len(s.snapshot.Rules), s.height/linesForEach)
}

// panelRows is what the nodes and the keys share.
func (s *screen) panelRows() int {
	rows := s.height - frameLines - 2*panelLines
	if room := s.mitigationRoom(); room > 0 {
		rows -= panelLines + room
	}
	return rows
}

// nodeRoom is how many nodes are shown. The panel grows while it has the cursor.
func (s *screen) nodeRoom() int {
	// The mitigations take their lines from the keys first, so that the nodes stay in their places.
	rows := s.panelRows()
	room := min((s.height-frameLines-2*panelLines)*2/5, rows-3)
	if s.focus == onNodes && s.width < sidePaneFrom {
		room = rows - 2
	}
	return max(min(room, len(s.snapshot.Nodes)), 1)
}

func (s *screen) boardHeight() int { return s.panelRows() - s.nodeRoom() + 1 }

// arrange settles what is in view after any change, so that View only draws.
func (s *screen) arrange() {
	s.mitigations.update(s.snapshot, s.mitigationRoom())
	if s.focus == onMitigations && s.mitigationRoom() == 0 {
		if s.focus = s.lowerPanel(); s.mode&(onMitigations|reading) != 0 {
			s.closePage()
		}
	}
	s.nodes.update(s.snapshot, s.nodeRoom(), s.focus == onNodes)
	s.board.first = scrolled(s.board.first, s.board.cursor, len(s.board.rows), s.boardHeight()-1)
	s.groups.update(s.snapshot, s.boardHeight()-1)
	s.filter.SetWidth(max(s.width/2, 1))
	s.body = nil
	switch {
	case s.tooSmall():
	case s.page != nil:
		s.pager.SetWidth(s.width - cursorWidth)
		s.pager.SetHeight(max(s.height-frameLines, 1))
		s.pager.SetContentLines(s.page(s.width - 2*cursorWidth))
		for line := range strings.Lines(s.pager.View()) {
			s.body = append(s.body, "  "+strings.TrimSuffix(line, "\n"))
		}
	default:
		s.body = append(filled(s.panels(), s.panelRows()+2*panelLines), s.mitigationsView(s.mitigationRoom())...)
	}
}

func (s *screen) tooSmall() bool { return s.width < minWidth || s.height < minHeight }

func (s *screen) View() tea.View {
	lines := s.lines()
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, s.width, "")
	}
	view := tea.NewView(strings.Join(lines[:min(len(lines), s.height)], "\n"))
	view.AltScreen = true
	return view
}

func (s *screen) lines() []string {
	if s.tooSmall() {
		// The verdict is still worth having.
		return s.wrap(s.snapshot.Verdict+" Widen the window to 40x12 for more.", s.width)
	}
	return slices.Concat([]string{s.statusLine()}, s.verdictLines(), filled(s.body, s.height-frameLines), []string{s.footer()})
}

func (s *screen) panels() []string {
	room, height := s.nodeRoom(), s.boardHeight()
	lines := append([]string{s.rule(s.nodesTitle(room), s.width)}, filled(s.nodesView(room), room+1)...)
	title, view := s.boardTitle(), s.boardView
	if s.groups.view != nil {
		title, view = s.groups.view.title, s.groupsView
	}
	if s.width < sidePaneFrom {
		return slices.Concat(lines, []string{s.rule(title, s.width)}, view(s.width, height))
	}

	boardWidth := s.width - sidePaneWidth
	lines = append(lines, s.rule(title, boardWidth)+s.rule("details", sidePaneWidth))
	side := filled(s.details(sidePaneWidth-3), height)
	for i, line := range filled(view(boardWidth, height), height) {
		lines = append(lines, padded(line, boardWidth)+s.theme.Faint.Render(s.theme.Glyphs.Divider)+" "+side[i])
	}
	return lines
}

func (s *screen) rule(title string, width int) string {
	title = " " + shortened(s.theme, title, width-4) + " "
	rule := s.theme.Glyphs.Rule
	return cell{
		{rule, s.theme.Faint}, {title, s.theme.Accent},
		{strings.Repeat(rule, max(width-1-ansi.StringWidth(title), 0)), s.theme.Faint},
	}.render()
}

func (s *screen) wrap(text string, width int) []string {
	return strings.Split(ansi.Wrap(legible(s.theme, text), max(width, 2), ""), "\n")
}

// filled cuts or extends lines to the given height.
func filled(lines []string, height int) []string {
	return append(lines, make([]string, max(height-len(lines), 0))...)[:height]
}

func padded(line string, width int) string {
	line = ansi.Truncate(line, width, "")
	return line + strings.Repeat(" ", width-ansi.StringWidth(line))
}
