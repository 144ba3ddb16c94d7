package ui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/model/snapshot"
)

// noteMsg carries an incident note, and where it was saved or why it was not.
type noteMsg struct {
	text, path string
	err        error
}

// notePage writes an incident note and copies it to the clipboard. It shows the note too, since some terminals ignore the request to copy.
type notePage struct {
	write func(*timeline.EventLog, *snapshot.Snapshot) (text, path string, err error)
	note  noteMsg
}

func newNotePage(options Options) panel { return &notePage{write: options.WriteNote} }

func (p *notePage) bindings(v view) []binding {
	write, events, shown := p.write, v.events, v.snapshot
	cmd := func() tea.Msg {
		text, path, err := write(events, shown)
		return noteMsg{text, path, err}
	}
	return []binding{{keys: "N", help: "write the incident's note, in Markdown", section: sectionPages, run: returns(effect{cmd: cmd})}}
}

func (p *notePage) update(msg tea.Msg, v view) effect {
	note, ok := msg.(noteMsg)
	// The note must not cover a dialog that was opened while it was being written.
	if !ok || v.mode == inModal {
		return effect{}
	}
	p.note = note
	return effect{openPage: p, cmd: tea.SetClipboard(note.text)}
}

func (p *notePage) lines(v view, width int) []string {
	outcome := "Copied, and saved as " + p.note.path
	if p.note.err != nil {
		outcome = "Copied, but not saved: " + p.note.err.Error()
	}
	lines := paragraph(v.theme, v.theme.Accent, escape.Text(outcome), width)
	lines = append(lines, "")
	for line := range strings.SplitSeq(p.note.text, "\n") {
		lines = append(lines, wrap(v.theme, line, width)...)
	}
	return lines
}
