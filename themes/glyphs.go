package themes

// Glyphs are the characters that the screen draws with.
type Glyphs struct {
	// ASCII is set if key names must be escaped to ASCII too.
	ASCII bool

	// Bar fills a heat bar, Share marks the selected key's share of it, and Track fills its empty end.
	Bar, Share, Track string
	// BarEnds are the fractions of a cell that a bar may end with, from empty to nearly full.
	BarEnds []string
	// Levels are the heights of a chart's column, from the lowest up.
	Levels []string

	Cursor, Ellipsis, PlusMinus string
	// Sorted marks the column that a table is sorted by.
	Sorted string
	// Line is horizontal, and Divider is vertical.
	Line, Divider string
	// Branch marks a row that belongs to the one above. Becomes stands between an old figure and a new one.
	Branch, Becomes string
}

var blocks = Glyphs{
	Bar: "█", Share: "▓", Track: "·",
	BarEnds: []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"},
	Levels:  []string{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
	Cursor:  ">", Ellipsis: "…", PlusMinus: "±", Sorted: "↓", Line: "─", Divider: "│",
	Branch: "└ ", Becomes: "→",
}

var ascii = Glyphs{
	ASCII: true,
	Bar:   "=", Share: "#", Track: ".",
	BarEnds: []string{"", "-"},
	Levels:  []string{"_", ".", "-", "=", "*", "#"},
	Cursor:  ">", Ellipsis: "~", PlusMinus: "+-", Sorted: "v", Line: "-", Divider: "|",
	Branch: "+ ", Becomes: ">",
}
