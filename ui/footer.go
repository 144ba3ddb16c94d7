package ui

import (
	"slices"
	"time"

	"charm.land/bubbles/v2/help"
	"charm.land/bubbles/v2/key"
	"charm.land/lipgloss/v2"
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
	entry := func(label, text string) key.Binding {
		return key.NewBinding(key.WithKeys(label), key.WithHelp(label, text))
	}
	var entries []key.Binding
	for _, b := range active {
		if b.footer != "" {
			entries = append(entries, entry(b.keyLabel(), b.footer))
		}
	}
	if moreBelow && slices.ContainsFunc(active, func(b binding) bool { return b.has("down") }) {
		entries = slices.Insert(entries, min(len(entries), 1), entry("down", "more"))
	}
	list := help.Model{ShortSeparator: "  ", Styles: help.Styles{ShortKey: v.theme.Accent, ShortDesc: v.theme.Faint}}
	// The last two entries, help and quit, are never dropped.
	const kept = 2
	for len(entries) > kept && lipgloss.Width(list.ShortHelpView(entries)) >= v.width-lipgloss.Width(prompt) {
		entries = slices.Delete(entries, len(entries)-kept-1, len(entries)-kept)
	}
	return prompt + " " + list.ShortHelpView(entries)
}
