package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/model/snapshot"
)

type noteMsg struct {
	text, path string
	err        error
}

// hear takes the story so far, and rings for an alert that is new in it.
func (s *screen) hear(story *timeline.EventLog) (cmd tea.Cmd) {
	before := s.story
	s.story = story
	for _, e := range slices.Backward(story.Events) {
		if before.Last != nil && !e.Time.After(before.Last.Time) {
			break
		}
		if e.Name == snapshot.InternalEvent {
			s.tell(e.Text)
		}
		if e.State == snapshot.Firing && s.bell {
			cmd = tea.Raw("\a")
		}
	}
	return cmd
}

// firing counts the alerts that are not resolved at the time that is shown.
func (s *screen) firing() int { return s.story.Firing(s.snapshot.Time) }

func (s *screen) eventsPage(width int) []string {
	const labelWidth = len(time.TimeOnly) + 2
	lines := []string{s.theme.Heading.Render("EVENTS, the newest first")}
	for _, e := range slices.Backward(s.story.Events) {
		style := s.theme.Text
		switch {
		case e.State == snapshot.Firing:
			style = s.theme.Critical
		case e.State == snapshot.Resolved:
			style = s.theme.Good
		case e.State == snapshot.Ended:
			style = s.theme.Faint
		case e.Name == snapshot.InternalEvent:
			style = s.theme.Warning
		}
		label := e.Time.Local().Format(time.TimeOnly)
		for _, line := range s.wrap(e.Title()+": "+e.Text, width-labelWidth) {
			lines, label = append(lines, s.theme.Faint.Render(padded(label, labelWidth))+style.Render(line)), ""
		}
	}
	if s.story.Dropped > 0 {
		lines = append(lines, fmt.Sprintf("%d from the middle are no longer kept.", s.story.Dropped))
	} else if len(lines) == 1 {
		lines = append(lines, "None yet.")
	}
	return lines
}

func (s *screen) askForNote() tea.Cmd {
	write, story, shown := s.writeNote, s.story, s.snapshot
	return func() tea.Msg {
		text, path, err := write(story, shown)
		return noteMsg{text, path, err}
	}
}

// showNote copies it too, which some terminals drop.
func (s *screen) showNote(msg noteMsg) tea.Cmd {
	if s.mode&(browsing|reading) == 0 {
		return nil
	}
	saved := "Copied, and saved as " + msg.path
	if msg.err != nil {
		saved = "Copied, but not saved: " + msg.err.Error()
	}
	s.openPage(func(width int) (lines []string) {
		for _, line := range s.wrap(escape.Text(saved), width) {
			lines = append(lines, s.theme.Accent.Render(line))
		}
		for line := range strings.SplitSeq("\n"+msg.text, "\n") {
			lines = append(lines, s.wrap(line, width)...)
		}
		return lines
	})
	return tea.SetClipboard(msg.text)
}
