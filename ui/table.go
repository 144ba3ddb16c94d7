package ui

import (
	"slices"
	"strings"

	"github.com/keyheat/keyheat/themes"
)

// column is one column of a table whose rows are of type T.
type column[T any] struct {
	title string
	width int
	// maxWidth, if set, makes the column flexible: it shrinks when room is short, and grows up to this when there is room to spare.
	maxWidth  int
	alignLeft bool
	// optional ranks the columns that are dropped when the table is too wide. The highest goes first, and 0 never does.
	optional int
	cell     func(item T, width int) cell
}

// plainColumn returns a column of unstyled text. A flexible one is aligned left.
func plainColumn[T any](theme *themes.Theme, title string, width, maxWidth int, text func(T) string) column[T] {
	return column[T]{title: title, width: width, maxWidth: maxWidth, alignLeft: maxWidth > 0, cell: func(item T, width int) cell {
		return styled(shortened(theme, text(item), width), theme.Text)
	}}
}

// table draws a header and rows in columns that have been fitted to a width.
type table[T any] struct {
	theme   *themes.Theme
	columns []column[T]
	// scratch holds the line that was drawn last. Pieces are large, so each line reuses its memory.
	scratch *cell
}

func newTable[T any](theme *themes.Theme, width int, columns []column[T]) table[T] {
	const cursorWidth = 2
	spare := func() int {
		left := width - cursorWidth
		for _, c := range columns {
			left -= c.width + 1
		}
		return left
	}
	for spare() < 0 {
		mostOptional := slices.MaxFunc(columns, func(a, b column[T]) int { return a.optional - b.optional }).optional
		if mostOptional == 0 {
			break
		}
		columns = slices.DeleteFunc(columns, func(c column[T]) bool { return c.optional == mostOptional })
	}
	for i := range columns {
		if c := &columns[i]; c.maxWidth > 0 {
			c.width = max(min(c.width+spare(), c.maxWidth), 4)
		}
	}
	return table[T]{theme, columns, new(cell)}
}

// unsorted is the argument to header that marks no column.
const unsorted = ""

// header draws the columns' titles, and marks the one that the rows are sorted by.
func (t table[T]) header(sortedBy string) string {
	return t.line(" ", func(c column[T]) cell {
		if sortedBy != unsorted && c.title == sortedBy {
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

// section draws an empty line, the header and all the rows. Without rows it draws nothing.
func (t table[T]) section(sortedBy string, items []T) []string {
	if len(items) == 0 {
		return nil
	}
	lines := []string{"", t.header(sortedBy)}
	for _, item := range items {
		lines = append(lines, t.row(item, false))
	}
	return lines
}

func (t table[T]) line(cursor string, draw func(column[T]) cell) cell {
	line := (*t.scratch)[:0]
	line = append(line, piece{cursor + " ", t.theme.Accent})
	for _, c := range t.columns {
		content := draw(c)
		pad := piece{text: strings.Repeat(" ", max(c.width-content.width(), 0))}
		if c.alignLeft {
			line = append(append(line, content...), pad)
		} else {
			line = append(append(line, pad), content...)
		}
		line = append(line, piece{text: " "})
	}
	*t.scratch = line
	return line
}
