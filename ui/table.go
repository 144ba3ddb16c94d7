package ui

import (
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/themes"
)

// piece is a run of text in one style, and a cell is some of those.
type (
	piece struct {
		text  string
		style lipgloss.Style
	}
	cell []piece
)

func styled(text string, style lipgloss.Style) cell { return cell{{text, style}} }

func (c cell) width() (width int) {
	for _, p := range c {
		width += ansi.StringWidth(p.text)
	}
	return width
}

func (c cell) render() string {
	var out strings.Builder
	for _, p := range c {
		// Styling is slow, and most pieces are padding.
		if strings.TrimSpace(p.text) == "" {
			out.WriteString(p.text)
		} else {
			out.WriteString(p.style.Render(p.text))
		}
	}
	return out.String()
}

func (c cell) renderOn(under lipgloss.Style) string {
	var out strings.Builder
	for _, p := range c {
		out.WriteString(p.style.Inherit(under).Render(p.text))
	}
	return out.String()
}

// column is one column of a table of T.
type column[T any] struct {
	title string
	width int
	// grows is how wide the column may become when there is room.
	grows int
	left  bool
	// Columns go, the most optional first, until the rest fit.
	optional int
	cell     func(item T, width int) cell
}

// plainColumn is one of ordinary text, which is on the left if it can grow.
func plainColumn[T any](theme *themes.Theme, title string, width, grows int, text func(T) string) column[T] {
	return column[T]{title: title, width: width, grows: grows, left: grows > 0, cell: func(item T, width int) cell {
		return styled(shortened(theme, text(item), width), theme.Text)
	}}
}

const cursorWidth = 2

type table[T any] struct {
	theme   *themes.Theme
	width   int
	columns []column[T]
}

func newTable[T any](theme *themes.Theme, width int, columns []column[T]) table[T] {
	spare := func() int {
		left := width - cursorWidth
		for _, c := range columns {
			left -= c.width + 1
		}
		return left
	}
	for spare() < 0 {
		worst := slices.MaxFunc(columns, func(a, b column[T]) int { return a.optional - b.optional }).optional
		if worst == 0 {
			break
		}
		columns = slices.DeleteFunc(columns, func(c column[T]) bool { return c.optional == worst })
	}
	for i := range columns {
		if c := &columns[i]; c.grows > 0 {
			c.width = max(min(c.width+spare(), c.grows), 4)
		}
	}
	return table[T]{theme, width, columns}
}

func (t table[T]) header(sortedBy string) string {
	return t.line(" ", func(c column[T]) cell {
		if c.title == sortedBy {
			return styled(c.title+t.theme.Glyphs.Sorted, t.theme.Accent)
		}
		return styled(c.title, t.theme.Heading)
	}).render()
}

func (t table[T]) row(item T, selected bool) string {
	draw := func(c column[T]) cell { return c.cell(item, c.width) }
	if !selected {
		return t.line(" ", draw).render()
	}
	return t.line(t.theme.Glyphs.Cursor, draw).renderOn(t.theme.Selection)
}

func (t table[T]) line(cursor string, draw func(column[T]) cell) cell {
	line := append(make(cell, 0, 3*len(t.columns)+8), piece{cursor + " ", t.theme.Accent})
	for _, c := range t.columns {
		content := draw(c)
		pad := piece{text: strings.Repeat(" ", max(c.width-content.width(), 0))}
		if c.left {
			line = append(append(line, content...), pad)
		} else {
			line = append(append(line, pad), content...)
		}
		line = append(line, piece{text: " "})
	}
	return line
}

// legible is text from a snapshot as the theme's glyphs allow it.
func legible(theme *themes.Theme, text string) string {
	if theme.Glyphs.ASCII {
		return escape.ASCII(text)
	}
	return text
}

// shortened cuts the middle out of a name, since names often differ only at their ends.
func shortened(theme *themes.Theme, name string, width int) string {
	name = legible(theme, name)
	// Measuring a huge name on every frame would be slow.
	if most := 16 * width; len(name) > 2*most {
		name = strings.ToValidUTF8(name[:most], "") + strings.ToValidUTF8(name[len(name)-most:], "")
	}
	full := ansi.StringWidth(name)
	if full <= width {
		return name
	}
	tail := ansi.TruncateLeft(name, full-width/3, "")
	return ansi.Truncate(name, max(width-ansi.StringWidth(tail)-1, 0), "") + theme.Glyphs.Ellipsis + tail
}

// scrolled returns the first row to show so that the cursor is in view.
func scrolled(first, cursor, rows, room int) int {
	return max(min(max(first, cursor-room+1), cursor, rows-room), 0)
}
