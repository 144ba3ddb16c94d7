package ui

import (
	"math"
	"strings"

	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/themes"
)

// heatBar draws a level from 0 to 1, with a part of it, also from 0 to 1, set apart.
func heatBar(theme *themes.Theme, level, part snapshot.Number, width int) (bar cell) {
	g := theme.Glyphs
	length := float64(min(max(level.Or(0), 0), 1)) * float64(width)
	whole, marked := int(length), int(math.Round(length*float64(part.Or(0))))
	for at := range width {
		glyph := g.Bar
		if at < min(marked, whole) {
			glyph = g.Part
		} else if at == whole {
			glyph = g.BarEnds[int((length-float64(whole))*float64(len(g.BarEnds)))]
		}
		if at > whole || glyph == "" {
			return append(bar, piece{strings.Repeat(g.Track, width-at), theme.Faint})
		}
		bar = append(bar, piece{glyph, theme.Heat(float64(at+1) / float64(width))})
	}
	return bar
}

func peak(trend []snapshot.Number) (most snapshot.Number) {
	for _, point := range trend {
		most = max(most, point.Or(0))
	}
	return most
}

// sparkline draws the newest points of a trend. An unknown point is a gap.
func sparkline(theme *themes.Theme, trend snapshot.Trend, top snapshot.Number, width int) string {
	return chartRow(theme, trend[max(len(trend)-width, 0):], top, 0, 1, 1)
}

// chartRow draws one row, counted from the bottom, of a chart of the given
// height whose points are each some cells wide.
func chartRow(theme *themes.Theme, points []snapshot.Number, top snapshot.Number, row, height, cells int) string {
	levels := theme.Glyphs.Levels
	var out strings.Builder
	for _, point := range points {
		glyph := " "
		filled := float64(point/max(top, 1))*float64(height) - float64(row)
		if filled > 0 || filled == 0 && row == 0 {
			glyph = levels[min(int(filled*float64(len(levels))), len(levels)-1)]
		}
		out.WriteString(strings.Repeat(glyph, cells))
	}
	return out.String()
}
