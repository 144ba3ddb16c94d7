package themes

// Glyphs are the characters that the screen draws with.
type Glyphs struct {
	// ASCII is set if key names must be escaped to ASCII too.
	ASCII bool

	// Bar, Part and Track draw a bar, a marked part of it, and the rest of its room.
	Bar, Part, Track string
	// BarEnds are the fractions of a cell that a bar may end with, from none up.
	BarEnds []string
	// Levels are the heights of a column, from the lowest up.
	Levels []string

	Cursor, Ellipsis, PlusMinus, Sorted, Rule, Divider string
	// Branch marks a row that belongs to the one above. Becomes stands between an old figure and a new one.
	Branch, Becomes string
}

var blocks = Glyphs{
	Bar: "█", Part: "▓", Track: "·",
	BarEnds: []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"},
	Levels:  []string{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
	Cursor:  ">", Ellipsis: "…", PlusMinus: "±", Sorted: "↓", Rule: "─", Divider: "│",
	Branch: "└ ", Becomes: "→",
}

var ascii = Glyphs{
	ASCII: true,
	Bar:   "=", Part: "#", Track: ".",
	BarEnds: []string{"", "-"},
	Levels:  []string{"_", ".", "-", "=", "*", "#"},
	Cursor:  ">", Ellipsis: "~", PlusMinus: "+-", Sorted: "v", Rule: "-", Divider: "|",
	Branch: "+ ", Becomes: ">",
}
