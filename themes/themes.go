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

// Auto is the name of the theme that adapts to the terminal's background, its locale and NO_COLOR.
const Auto = "auto"

// Names lists the values that --theme accepts.
var Names = []string{Auto, "dark", "light", "colorblind", "mono", "ascii", customName}

// Theme is a set of styles and glyphs. In every theme, ordinary text keeps the terminal's own colours.
// A lipgloss.Style takes several hundred bytes, and a frame has thousands of styled pieces, so they are shared by pointer.
type Theme struct {
	Text, Strong, Faint, Heading, Accent *lipgloss.Style
	Good, Warning, Critical              *lipgloss.Style
	// Selection is the background of the row under the cursor.
	Selection *lipgloss.Style
	Glyphs    Glyphs
	// FollowsBackground is set if the colours depend on the terminal's background. See ForBackground.
	FollowsBackground bool

	heat []*lipgloss.Style
}

// Heat returns the style for a level from 0 (cool) to 1 (hot).
func (t *Theme) Heat(level float64) *lipgloss.Style {
	if !(level > 0) { // also true of NaN, which stands for an unknown level
		return t.heat[0]
	}
	return t.heat[int(min(level, 1)*float64(len(t.heat)-1))]
}

// ForBackground returns the theme to use once the terminal has reported whether its background is dark.
func (t *Theme) ForBackground(dark bool) *Theme {
	if dark || !t.FollowsBackground {
		return t
	}
	light := coloured(palettes["light"])
	light.Glyphs = t.Glyphs
	return light
}

// Choose returns the theme of that name. The automatic and custom themes read the environment. custom may be nil.
func Choose(name string, custom *Custom, getenv func(string) string) (*Theme, error) {
	if custom != nil && (name == Auto || name == customName) {
		return adaptedToEnvironment(coloured(custom.palette()), getenv), nil
	}
	switch name {
	case customName:
		return nil, errors.New("the settings file has no [colors] for the custom theme")
	case Auto:
		t := coloured(palettes["dark"])
		t.FollowsBackground = true
		return adaptedToEnvironment(t, getenv), nil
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

// adaptedToEnvironment drops the colours if NO_COLOR is set, and uses ASCII if the locale is not UTF-8.
func adaptedToEnvironment(t *Theme, getenv func(string) string) *Theme {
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

// palette holds a theme's colours. Greys are given as 256-colour numbers: they are used most, and those escape sequences are shorter.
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
	// This palette uses Okabe and Ito's colours, from blue to orange, and never contrasts red with green.
	// It sets no background colour, so it suits dark and light terminals.
	"colorblind": {
		faint: "244", accent: "#3d9bd6",
		good: "#3d9bd6", warning: "#e69f00", critical: "#d55e00",
		heat: []string{"#0072b2", "#56b4e9", "#e69f00", "#d55e00"},
	},
}

func coloured(p palette) *Theme {
	paint := func(name string) *lipgloss.Style { return new(lipgloss.NewStyle().Foreground(lipgloss.Color(name))) }
	bold := new(lipgloss.NewStyle().Bold(true))
	t := &Theme{
		Text: new(lipgloss.NewStyle()), Strong: bold, Faint: paint(p.faint), Heading: new(paint(p.faint).Bold(true)), Accent: paint(p.accent),
		Good: paint(p.good), Warning: paint(p.warning), Critical: new(paint(p.critical).Bold(true)),
		Selection: bold, Glyphs: blocks,
	}
	if p.selection != "" {
		t.Selection = new(lipgloss.NewStyle().Background(lipgloss.Color(p.selection)))
	}
	var stops []color.Color
	for _, hex := range p.heat {
		stops = append(stops, lipgloss.Color(hex))
	}
	// Each change of colour costs bytes on the wire, so the steps are few.
	for _, step := range lipgloss.Blend1D(13, stops...) {
		t.heat = append(t.heat, new(lipgloss.NewStyle().Foreground(step)))
	}
	return t
}

func monochrome(glyphs Glyphs) *Theme {
	plain, bold := new(lipgloss.NewStyle()), new(lipgloss.NewStyle().Bold(true))
	return &Theme{
		Text: plain, Faint: plain, Accent: plain, Good: plain, heat: []*lipgloss.Style{plain},
		Strong: bold, Heading: bold, Warning: bold, Critical: bold, Selection: bold, Glyphs: glyphs,
	}
}
