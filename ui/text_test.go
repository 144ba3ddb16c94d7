package ui

import (
	"testing"

	"charm.land/lipgloss/v2"

	"github.com/keyheat/keyheat/themes"
)

// Cells are rendered without Style.Render, so a theme that set another attribute would silently lose it.
func TestCellsLookAsLipGlossWouldRenderThem(t *testing.T) {
	for _, name := range themes.Names[:len(themes.Names)-1] {
		theme, err := themes.Choose(name, nil, func(string) string { return "" })
		if err != nil {
			t.Fatal(err)
		}
		for _, style := range []*lipgloss.Style{
			theme.Text, theme.Strong, theme.Faint, theme.Heading, theme.Accent, theme.Good, theme.Warning, theme.Critical,
			theme.Heat(0.5), new(theme.Accent.Reverse(true).Bold(true)),
		} {
			if got, want := styled("a b", style).render(), style.Render("a b"); got != want {
				t.Errorf("%s: it is %q, want %q", name, got, want)
			}
			if got, want := styled("a b", style).renderOn(theme.Selection), style.Inherit(*theme.Selection).Render("a b"); got != want {
				t.Errorf("%s, selected: it is %q, want %q", name, got, want)
			}
		}
	}
}
