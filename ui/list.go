package ui

import "slices"

// list is a scrolling list of rows with a cursor. The rows are replaced with each snapshot, and often change places,
// so the cursor remembers its row by an ID.
type list[Row, ID any] struct {
	idOf   func(*Row) ID
	sameID func(a, b ID) bool

	rows []*Row
	// cursor is the index of the selected row, and first that of the top row on the screen.
	cursor, first int
	// pinned is the ID of the row that the cursor stays with. While it is nil, the cursor stays at its index.
	pinned *ID
}

// newList returns an empty list whose rows are identified by a string.
func newList[Row any](idOf func(*Row) string) list[Row, string] {
	return list[Row, string]{idOf: idOf, sameID: func(a, b string) bool { return a == b }}
}

// setRows replaces the rows, and moves the cursor to the pinned one. It reports whether that row was found.
func (l *list[Row, ID]) setRows(rows []*Row) (found bool) {
	l.rows = rows
	if l.pinned != nil {
		if at := slices.IndexFunc(rows, func(row *Row) bool { return l.sameID(l.idOf(row), *l.pinned) }); at >= 0 {
			l.cursor = at
			return true
		}
	}
	l.cursor = max(min(l.cursor, len(rows)-1), 0)
	return false
}

// selected returns the row under the cursor, or nil if the list is empty.
func (l *list[Row, ID]) selected() *Row {
	if len(l.rows) == 0 {
		return nil
	}
	return l.rows[l.cursor]
}

// moveTo puts the cursor on the row nearest to an index, and pins that row.
func (l *list[Row, ID]) moveTo(index int) {
	if len(l.rows) > 0 {
		l.cursor = min(max(index, 0), len(l.rows)-1)
		l.pinned = new(l.idOf(l.rows[l.cursor]))
	}
}

func (l *list[Row, ID]) move(by int) { l.moveTo(l.cursor + by) }

// pin makes the cursor stay with the row that it is on.
func (l *list[Row, ID]) pin() { l.moveTo(l.cursor) }

func (l *list[Row, ID]) unpin() { l.pinned = nil }

// scrollToCursor scrolls as little as it takes to have the cursor among the visible rows.
func (l *list[Row, ID]) scrollToCursor(visible int) {
	l.first = max(min(max(l.first, l.cursor-visible+1), l.cursor, len(l.rows)-visible), 0)
}

// drawRows draws the visible rows. Only a list that has the focus shows its cursor.
func (l *list[Row, ID]) drawRows(t table[*Row], visible int, focused bool) (lines []string) {
	for at := l.first; at < min(l.first+visible, len(l.rows)); at++ {
		lines = append(lines, t.row(l.rows[at], focused && at == l.cursor))
	}
	return lines
}

// pointersTo returns a pointer to each item, so that a list can filter and sort a snapshot's rows without changing it.
func pointersTo[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}
