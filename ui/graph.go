package ui

import (
	"math"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/themes"
)

// heatBar draws a bar that is filled to a level from 0 to 1. The given share of the filled length has a different glyph.
func heatBar(theme *themes.Theme, level, share snapshot.Number, width int) (bar cell) {
	g := theme.Glyphs
	length := float64(min(max(level.Or(0), 0), 1)) * float64(width)
	whole := int(length)
	marked := int(math.Round(length * float64(share.Or(0))))
	for at := range width {
		glyph := g.Bar
		if at < min(marked, whole) {
			glyph = g.Share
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

// peak returns the highest known point of a trend.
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

// trendWidth returns the width of a column of sparklines.
func trendWidth(terminal size) int {
	if terminal.width < 100 {
		return 8
	}
	return snapshot.TrendLength
}

// trendChart draws a trend as a bar chart of a few lines, under a heading.
func trendChart(v view, trend snapshot.Trend, width int) []string {
	const height, maxPointWidth = 3, 5
	top := peak(trend[:])
	duration := units.Millis(v.snapshot.TrendStepMs * snapshot.TrendLength)
	lines := []string{"", v.theme.Heading.Render("LAST "+duration) + v.theme.Faint.Render(", peak "+units.Count(top)+" ops/s")}
	for row := height - 1; row >= 0; row-- {
		text := chartRow(v.theme, trend[:], top, row, height, min(width/len(trend), maxPointWidth))
		lines = append(lines, v.theme.Heat(float64(row+1)/height).Render(text))
	}
	return lines
}

// chartRow draws one row of a bar chart that is height rows high. Row 0 is the bottom, and a point equal to top fills every row.
func chartRow(theme *themes.Theme, points []snapshot.Number, top snapshot.Number, row, height, pointWidth int) string {
	levels := theme.Glyphs.Levels
	var out strings.Builder
	for _, point := range points {
		glyph := " "
		filled := float64(point/max(top, 1))*float64(height) - float64(row)
		if filled > 0 || filled == 0 && row == 0 {
			glyph = levels[min(int(filled*float64(len(levels))), len(levels)-1)]
		}
		out.WriteString(strings.Repeat(glyph, pointWidth))
	}
	return out.String()
}
