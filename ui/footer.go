package ui

import (
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"
)

// footer is the last line. It lists the most useful keys, or shows a notice until that expires or a key is pressed.
type footer struct {
	notice        string
	noticeExpires time.Time
}

func (f *footer) showNotice(text string, now time.Time) {
	f.notice = text
	f.noticeExpires = now.Add(8 * time.Second)
}

// draw lists as many of the active bindings as fit after the prompt. moreBelow says that the open page has more lines.
func (f *footer) draw(v view, prompt string, active []binding, moreBelow bool) string {
	if f.notice != "" && v.now.Before(f.noticeExpires) {
		return " " + v.theme.Accent.Render(shortened(v.theme, f.notice, v.width-2))
	}
	entry := func(label, text string) cell {
		return cell{{text: " "}, {label, v.theme.Accent}, {" " + text, v.theme.Faint}, {text: " "}}
	}
	var entries []cell
	for _, b := range active {
		if b.footer != "" {
			entries = append(entries, entry(b.keyLabel(), b.footer))
		}
	}
	if moreBelow && slices.ContainsFunc(active, func(b binding) bool { return b.has("down") }) {
		entries = slices.Insert(entries, min(len(entries), 1), entry("down", "more"))
	}
	width := ansi.StringWidth(prompt)
	for _, e := range entries {
		width += e.width()
	}
	// The last two entries, help and quit, are never dropped. The space after the last needs no room.
	const kept = 2
	for len(entries) > kept && width-1 > v.width {
		dropped := len(entries) - kept - 1
		width -= entries[dropped].width()
		entries = slices.Delete(entries, dropped, dropped+1)
	}
	line := prompt
	for _, e := range entries {
		line += e.render()
	}
	return line
}
