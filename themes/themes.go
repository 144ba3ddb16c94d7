// Package themes holds the screen's colours and glyphs, named by role.
package themes

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"strings"

	"charm.land/lipgloss/v2"
)

// Auto is the theme that follows the terminal.
const Auto = "auto"

// Names lists what --theme takes.
var Names = []string{Auto, "dark", "light", "colorblind", "mono", "ascii", customName}

// Theme is a look. Ordinary text keeps the terminal's own colours in all of them.
type Theme struct {
	Text, Strong, Faint, Heading, Accent lipgloss.Style
	Good, Warning, Critical              lipgloss.Style
	// Selection is laid under the row with the cursor.
	Selection lipgloss.Style
	Glyphs    Glyphs
	// FollowsBackground is set if Light should replace the theme on a light terminal.
	FollowsBackground bool

	heat []lipgloss.Style
}

// Heat returns the style of a level from 0 to 1.
func (t *Theme) Heat(level float64) lipgloss.Style {
	if !(level > 0) { // an unknown level too
		return t.heat[0]
	}
	return t.heat[int(min(level, 1)*float64(len(t.heat)-1))]
}

// Choose returns the theme of that name. Auto reads the environment. custom may be nil.
func Choose(name string, custom *Custom, getenv func(string) string) (*Theme, error) {
	if custom != nil && (name == Auto || name == customName) {
		return adapted(coloured(custom.palette()), getenv), nil
	}
	switch name {
	case customName:
		return nil, errors.New("the settings file has no [colors] for the custom theme")
	case Auto:
		t := coloured(palettes["dark"])
		t.FollowsBackground = true
		return adapted(t, getenv), nil
	case "dark", "light", "colorblind":
		return coloured(palettes[name]), nil
	case "colourblind":
		return coloured(palettes["colorblind"]), nil
	case "mono":
		return monochrome(blocks), nil
	case "ascii":
		return monochrome(ascii), nil
	}
	return nil, fmt.Errorf("there is no theme %q: choose from %s", name, strings.Join(Names, ", "))
}

func adapted(t *Theme, getenv func(string) string) *Theme {
	if getenv("NO_COLOR") != "" {
		t = monochrome(blocks)
	}
	// SSH often passes no locale at all, and the terminal still speaks UTF-8.
	locale := strings.ToLower(cmp.Or(getenv("LC_ALL"), getenv("LC_CTYPE"), getenv("LANG"), "utf"))
	if !strings.Contains(locale, "utf") {
		t.Glyphs = ascii
	}
	return t
}

// palette has the greys by number: they are used most, and that takes fewer bytes.
type palette struct {
	faint, accent, selection string
	good, warning, critical  string
	// heat runs from cool to hot.
	heat []string
}

var palettes = map[string]palette{
	"dark": {
		faint: "245", accent: "#79c0ff", selection: "236",
		good: "#56d364", warning: "#e3b341", critical: "#ff6b6b",
		heat: []string{"#39a7c4", "#56d364", "#e3d341", "#ff9a3d", "#ff4d4d"},
	},
	"light": {
		faint: "243", accent: "#0550ae", selection: "254",
		good: "#1a7f37", warning: "#9a6700", critical: "#cf222e",
		heat: []string{"#0a7ea4", "#1a7f37", "#a98600", "#d1570d", "#cf222e"},
	},
	// This runs from blue to orange, on Okabe and Ito's colours, and never sets
	// red against green. It paints no background, so it suits any.
	"colorblind": {
		faint: "244", accent: "#3d9bd6",
		good: "#3d9bd6", warning: "#e69f00", critical: "#d55e00",
		heat: []string{"#0072b2", "#56b4e9", "#e69f00", "#d55e00"},
	},
}

// Light is the theme for a light background.
func Light() *Theme { return coloured(palettes["light"]) }

func coloured(p palette) *Theme {
	paint := func(name string) lipgloss.Style { return lipgloss.NewStyle().Foreground(lipgloss.Color(name)) }
	t := &Theme{
		Strong: lipgloss.NewStyle().Bold(true), Faint: paint(p.faint), Heading: paint(p.faint).Bold(true), Accent: paint(p.accent),
		Good: paint(p.good), Warning: paint(p.warning), Critical: paint(p.critical).Bold(true),
		Selection: lipgloss.NewStyle().Bold(true), Glyphs: blocks,
	}
	if p.selection != "" {
		t.Selection = lipgloss.NewStyle().Background(lipgloss.Color(p.selection))
	}
	var stops []color.Color
	for _, hex := range p.heat {
		stops = append(stops, lipgloss.Color(hex))
	}
	// Each change of colour costs bytes on the wire, so the steps are few.
	for _, step := range lipgloss.Blend1D(13, stops...) {
		t.heat = append(t.heat, lipgloss.NewStyle().Foreground(step))
	}
	return t
}

func monochrome(glyphs Glyphs) *Theme {
	bold := lipgloss.NewStyle().Bold(true)
	return &Theme{Strong: bold, Heading: bold, Warning: bold, Critical: bold, Selection: bold, Glyphs: glyphs, heat: []lipgloss.Style{{}}}
}
