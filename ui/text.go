package ui

import (
	"cmp"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/themes"
)

// piece is a run of text in one style. Spaces may have none.
type piece struct {
	text  string
	style *lipgloss.Style
}

var unstyled lipgloss.Style

// writeTo renders the piece, with the selection's background and weight unless that is nil. A table has hundreds of pieces,
// so this applies only what themes set. Style.Render would also lay each piece out as a block, at several times the cost.
func (p *piece) writeTo(out *strings.Builder, selection *lipgloss.Style) {
	var attributes ansi.Style
	style := cmp.Or(p.style, &unstyled)
	if style.GetBold() || selection != nil && selection.GetBold() {
		attributes = attributes.Bold()
	}
	if style.GetReverse() {
		attributes = attributes.Reverse(true)
	}
	if foreground := style.GetForeground(); foreground != (lipgloss.NoColor{}) {
		attributes = attributes.ForegroundColor(foreground)
	}
	if selection != nil && selection.GetBackground() != (lipgloss.NoColor{}) {
		attributes = attributes.BackgroundColor(selection.GetBackground())
	}
	if len(attributes) == 0 || p.text == "" {
		out.WriteString(p.text)
		return
	}
	out.WriteString(attributes.String())
	out.WriteString(p.text)
	out.WriteString(ansi.ResetStyle)
}

// cell is styled text on one line. It can be measured before it is rendered.
type cell []piece

func styled(text string, style *lipgloss.Style) cell { return cell{{text, style}} }

func (c cell) width() (width int) {
	for i := range c {
		width += ansi.StringWidth(c[i].text)
	}
	return width
}

func (c cell) render() string {
	var out strings.Builder
	for i := range c {
		if p := &c[i]; strings.TrimSpace(p.text) == "" {
			out.WriteString(p.text)
		} else {
			p.writeTo(&out, nil)
		}
	}
	return out.String()
}

// renderOn renders every piece, padding included, with the selection's background and weight.
func (c cell) renderOn(selection *lipgloss.Style) string {
	var out strings.Builder
	for _, p := range c {
		p.writeTo(&out, selection)
	}
	return out.String()
}

// legible escapes the characters that are not ASCII, if the theme is limited to ASCII.
func legible(theme *themes.Theme, text string) string {
	if theme.Glyphs.ASCII {
		return escape.ASCII(text)
	}
	return text
}

// shortened cuts the middle out of a name that is too wide, since names often differ only at their ends.
func shortened(theme *themes.Theme, name string, width int) string {
	name = legible(theme, name)
	// Measuring a huge name on every frame would be slow.
	if keep := 16 * width; len(name) > 2*keep {
		name = strings.ToValidUTF8(name[:keep], "") + strings.ToValidUTF8(name[len(name)-keep:], "")
	}
	full := ansi.StringWidth(name)
	if full <= width {
		return name
	}
	tail := ansi.TruncateLeft(name, full-width/3, "")
	return ansi.Truncate(name, max(width-ansi.StringWidth(tail)-1, 0), "") + theme.Glyphs.Ellipsis + tail
}

// padded cuts or pads a line to exactly the width.
func padded(line string, width int) string {
	line = ansi.Truncate(line, width, "")
	return line + strings.Repeat(" ", width-ansi.StringWidth(line))
}

// withHeight drops lines, or adds empty ones, to make exactly the height.
func withHeight(lines []string, height int) []string {
	return append(lines, make([]string, max(height-len(lines), 0))...)[:height]
}

func wrap(theme *themes.Theme, text string, width int) []string {
	return strings.Split(ansi.Wrap(legible(theme, text), max(width, 2), ""), "\n")
}

// paragraph wraps text and renders it in one style.
func paragraph(theme *themes.Theme, style *lipgloss.Style, text string, width int) []string {
	lines := wrap(theme, text, width)
	for i, line := range lines {
		lines[i] = style.Render(line)
	}
	return lines
}

// withLabel indents lines by the label's width, and puts the label before the first. It changes the lines in place.
func withLabel(label string, style *lipgloss.Style, labelWidth int, lines []string) []string {
	for i, line := range lines {
		lines[i] = style.Render(padded(label, labelWidth)) + line
		label = ""
	}
	return lines
}

// field is a text with a label before it.
type field struct{ label, text string }

// fieldsUnder returns a field for each text. Only the first has the label.
func fieldsUnder(label string, texts []string) (fields []field) {
	for i, text := range texts {
		fields = append(fields, field{textIf(i == 0, label), text})
	}
	return fields
}

// fieldLines draws the labels in one column and the wrapped texts in another.
func fieldLines(theme *themes.Theme, labelWidth, width int, fields ...field) (lines []string) {
	for _, f := range fields {
		lines = append(lines, withLabel(f.label, theme.Faint, labelWidth, wrap(theme, f.text, width-labelWidth))...)
	}
	return lines
}

// titleLine draws a horizontal line with a title in it.
func titleLine(theme *themes.Theme, title string, width int) string {
	title = " " + shortened(theme, title, width-4) + " "
	rest := strings.Repeat(theme.Glyphs.Line, max(width-1-ansi.StringWidth(title), 0))
	return cell{{theme.Glyphs.Line, theme.Faint}, {title, theme.Accent}, {rest, theme.Faint}}.render()
}
