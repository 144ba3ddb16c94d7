package ui

import (
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Past is frames to go back to: a recording's, or the live screen's last minutes.
type Past interface {
	// Times lists the frames, oldest first.
	Times() []time.Time
	At(time.Time) (*snapshot.Snapshot, error)
}

type (
	frameMsg struct {
		at       time.Time
		snapshot *snapshot.Snapshot
		err      error
	}
	playMsg struct{}
)

// playhead is where in the past the screen is. It is zero on the live screen.
type playhead struct {
	frame time.Time
	// shownFor is how long a recording has played since that frame.
	shownFor time.Duration
}

func (s *screen) replaying() bool { return s.source == nil }
func (s *screen) inPast() bool    { return !s.playhead.frame.IsZero() }
func (s *screen) canAct() bool    { return !s.operator.ReadOnly && !s.inPast() }

func pastBindings() []binding {
	const where = browsing | reading
	inPast := (*screen).inPast
	all := []binding{
		bind("left", "left", "back", "step back through the last minutes, or a recording", where, func(s *screen) tea.Cmd { return s.step(-1) }).when(inPast),
		bind("right", "right", "on", "step on", where, func(s *screen) tea.Cmd { return s.step(1) }).when(inPast),
		bind("[", "[ ]", "30s", "go 30 s back, or on", where, func(s *screen) tea.Cmd { return s.seek(-30 * time.Second) }).when(inPast),
		bind("]", "", "", "", where, func(s *screen) tea.Cmd { return s.seek(30 * time.Second) }),
		bind("<", "< >", "event", "go to the event before, or the next", where, func(s *screen) tea.Cmd { return s.seekEvent(-1) }).when(inPast),
		bind(">", "", "", "", where, func(s *screen) tea.Cmd { return s.seekEvent(1) }),
	}
	for tenths, digit := range "0123456789" {
		b := bind(string(digit), "", "", "", where, func(s *screen) tea.Cmd {
			times := s.past.Times()
			return s.goTo(times, tenths*len(times)/10)
		})
		if b.exists = (*screen).replaying; tenths == 0 {
			b.SetHelp("0-9", "go to that many tenths of the recording")
		}
		all = append(all, b)
	}
	return all
}

// position is that of the frame on the screen, or of the first one after it.
func (s *screen) position(times []time.Time) int {
	at, _ := slices.BinarySearchFunc(times, s.shownTime(), time.Time.Compare)
	return at
}

func (s *screen) shownTime() time.Time {
	if s.inPast() {
		return s.playhead.frame
	}
	return s.snapshot.Time
}

func (s *screen) step(by int) tea.Cmd {
	times := s.past.Times()
	if s.replaying() {
		s.paused = true
	}
	return s.goTo(times, s.position(times)+by)
}

func (s *screen) seek(by time.Duration) tea.Cmd {
	times := s.past.Times()
	at, _ := slices.BinarySearchFunc(times, s.shownTime().Add(by), time.Time.Compare)
	// A gap in a recording may be longer than that.
	if by < 0 {
		at = min(at, s.position(times)-1)
	}
	return s.goTo(times, at)
}

func (s *screen) seekEvent(direction int) tea.Cmd {
	events, times := slices.Clone(s.story.Events), s.past.Times()
	if direction < 0 {
		slices.Reverse(events)
	}
	found := slices.IndexFunc(events, func(e snapshot.Event) bool {
		return e.Time.Compare(s.shownTime()) == direction && len(times) > 0 && !e.Time.Before(times[0])
	})
	if found < 0 {
		s.tell("There is no event that way.")
		return nil
	}
	s.paused = true
	s.tell(events[found].Title() + ": " + events[found].Text)
	at, _ := slices.BinarySearchFunc(times, events[found].Time, time.Time.Compare)
	return s.goTo(times, at)
}

// goTo shows a frame. Past the last one of the live screen lies the present.
func (s *screen) goTo(times []time.Time, at int) tea.Cmd {
	if !s.replaying() {
		if at >= len(times) || len(times) == 0 {
			return s.resume()
		}
		s.paused = true
	}
	frame, past := times[min(max(at, 0), len(times)-1)], s.past
	s.playhead = playhead{frame: frame}
	return func() tea.Msg {
		snap, err := past.At(frame)
		return frameMsg{frame, snap, err}
	}
}

func (s *screen) showFrame(msg frameMsg) {
	switch {
	case !msg.at.Equal(s.playhead.frame):
	case msg.err != nil:
		s.tell("This frame cannot be read: " + escape.Text(msg.err.Error()))
	default:
		s.show(msg.snapshot)
	}
}

func playTick() tea.Cmd { return tea.Tick(clock.Tick, func(time.Time) tea.Msg { return playMsg{} }) }

// play keeps a recording's pace, but does not sit through a gap in it.
func (s *screen) play() tea.Cmd {
	const longestGap = 5 * time.Second
	s.now = s.now.Add(clock.Tick)
	times := s.past.Times()
	next := s.position(times) + 1
	if s.paused = s.paused || next == len(times); s.paused {
		return nil
	}
	if s.playhead.shownFor += clock.Tick; s.playhead.shownFor+clock.Tick/2 < min(times[next].Sub(s.playhead.frame), longestGap) {
		return nil
	}
	return s.goTo(times, next)
}

// pastStatus takes the window's place in the status line.
func (s *screen) pastStatus() cell {
	status := cell{{"  " + s.snapshot.Time.Local().Format(time.TimeOnly), s.theme.Text}}
	if !s.replaying() {
		return append(status, piece{" " + units.Duration(s.now.Sub(s.snapshot.Time)) + " AGO", s.theme.Warning})
	}
	times := s.past.Times()
	status = append(status, piece{" " + units.Percent(float64(s.position(times))/float64(max(len(times)-1, 1))), s.theme.Accent})
	if s.paused {
		status = append(status, piece{" PAUSED", s.theme.Warning})
	}
	return status
}
