package main

import (
	"fmt"
	"html"
	"image/color"
	"strings"
	"unicode/utf8"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/vt"
)

const (
	cellWidth, cellHeight  = 9, 20
	margin                 = 10
	background, foreground = "#16181d", "#d8dce3"
)

func hex(c color.Color, unset string) string {
	if c == nil {
		return unset
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}

// draw gives each word its own place, and draws blocks as shapes, so that no reader's font can upset the columns.
func draw(screen *vt.Emulator) string {
	var shapes, texts strings.Builder
	for y := range rows {
		for x := 0; x < columns; {
			first := screen.CellAt(x, y)
			run := ""
			left := margin + x*cellWidth
			top := margin + y*cellHeight
			for ; x < columns && screen.CellAt(x, y).Style.Equal(&first.Style); x++ {
				run += screen.CellAt(x, y).Content
			}
			drawRun(&shapes, &texts, left, top, []rune(run), first.Style)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" `+
		`font-family="Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="15">
<rect width="100%%" height="100%%" rx="8" fill="%s"/>
<g shape-rendering="crispEdges">
%s</g>
%s</svg>
`, columns*cellWidth+2*margin, rows*cellHeight+2*margin, background, shapes.String(), texts.String())
}

func drawRun(shapes, texts *strings.Builder, left, top int, run []rune, style uv.Style) {
	front, back := hex(style.Fg, foreground), hex(style.Bg, background)
	if style.Attrs&uv.AttrReverse != 0 {
		front, back = back, front
	}
	if back != background {
		fmt.Fprintf(shapes, `<path d="M%d %dh%dv%dH%[1]dz" fill="%[5]s"/>`+"\n", left, top, len(run)*cellWidth, cellHeight, back)
	}
	var words, word, blocks string
	opacity := 1.0
	for i, r := range append(run, ' ') {
		x := left + i*cellWidth
		width, height, rise := block(r)
		if width > 0 {
			blocks += fmt.Sprintf("M%d %gh%gv%gH%[1]dz", x, float64(top+cellHeight-2)-rise, width, -height)
		}
		if width == 0 && r != ' ' {
			word += string(r)
		} else if word != "" {
			words += fmt.Sprintf(`<tspan x="%d">%s</tspan>`, x-utf8.RuneCountInString(word)*cellWidth, html.EscapeString(word))
			word = ""
		}
		if r == '▓' {
			opacity = 0.7
		}
	}
	if blocks != "" {
		fmt.Fprintf(shapes, `<path d="%s" fill="%s" opacity="%g"/>`+"\n", blocks, front, opacity)
	}
	if words != "" {
		weight := "normal"
		if style.Attrs&uv.AttrBold != 0 {
			weight = "bold"
		}
		fmt.Fprintf(texts, `<text y="%d" fill="%s" font-weight="%s">%s</text>`+"\n", top+15, front, weight, words)
	}
}

// block returns the rectangle that draws a block or line character. Its width is 0 for any other character.
func block(r rune) (width, height, rise float64) {
	const tall = cellHeight - 4
	switch {
	case r == '▓':
		return cellWidth, tall, 0
	case r == '─':
		return cellWidth, 1, tall / 2
	case r >= '▁' && r <= '█':
		return cellWidth, tall * float64(r-'▁'+1) / 8, 0
	case r >= '▉' && r <= '▏':
		return cellWidth * float64('▏'-r+1) / 8, tall, 0
	}
	return 0, 0, 0
}
