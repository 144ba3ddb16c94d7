// Package ui is the live screen. It draws snapshots and asks for plans, and knows nothing of Redis.
package ui

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"charm.land/bubbles/v2/textinput"
	"charm.land/bubbles/v2/viewport"
	tea "charm.land/bubbletea/v2"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/themes"
)

// Snapshots is where the screen gets what it draws.
type Snapshots interface {
	Snapshot(now time.Time, window snapshot.Window) *snapshot.Snapshot
	NextSnapshot(now time.Time) time.Time
}

// Options are fixed for the life of the screen.
type Options struct {
	Theme    *themes.Theme
	Window   snapshot.Window
	Operator *actions.Operator
	Bell     bool

	Past      Past
	EventLog  func() *timeline.EventLog
	WriteNote func(*timeline.EventLog, *snapshot.Snapshot) (text, path string, err error)
	// SetPassword is nil where no server is watched.
	SetPassword func(string)
	// Scanner is nil without the lfu source, and Stage outside the demo.
	Scanner Scanner
	Stage   *Stage
}

// Run shows the screen until the user quits or ctx ends, and restores the terminal.
func Run(ctx context.Context, source Snapshots, options Options) error {
	return run(ctx, newScreen(source, options, source.Snapshot(time.Now(), options.Window)))
}

// Replay is Run for a recording, which is the options' Past. The remark is shown at first.
func Replay(ctx context.Context, remark string, options Options) error {
	s, err := newPlayer(options)
	if err != nil {
		return err
	}
	s.tell(remark)
	return run(ctx, s)
}

func newPlayer(options Options) (*screen, error) {
	start := options.Past.Times()[0]
	first, err := options.Past.At(start)
	if err != nil {
		return nil, err
	}
	s := newScreen(nil, options, first)
	s.playhead.frame = start
	return s, nil
}

func run(ctx context.Context, s *screen) error {
	program := tea.NewProgram(s, tea.WithoutSignalHandler())
	defer context.AfterFunc(ctx, program.Quit)()
	_, err := program.Run()
	if ctx.Err() != nil {
		// After a hang-up there is no terminal left to restore.
		return nil
	}
	return err
}

var windows = []snapshot.Window{snapshot.Live, snapshot.TenSeconds, snapshot.Minute}

// mode decides who gets a key press.
type mode int

const (
	onKeys mode = 1 << iota
	onGroups
	onNodes
	onMitigations
	filtering
	typingPassword
	reading // a page: details, findings or help

	// The stages of a dialog.
	planning
	confirming
	editing
	applying
	told

	browsing = onKeys | onGroups | onNodes | onMitigations
	inDialog = planning | confirming | editing | applying | told
)

type screen struct {
	source        Snapshots // nil in a replay
	theme         *themes.Theme
	operator      *actions.Operator
	past          Past
	scanner       Scanner
	stage         *Stage
	storySoFar    func() *timeline.EventLog
	writeNote     func(*timeline.EventLog, *snapshot.Snapshot) (text, path string, err error)
	setPassword   func(string)
	bell          bool
	width, height int

	now      time.Time
	window   snapshot.Window
	snapshot *snapshot.Snapshot
	story    *timeline.EventLog
	playhead playhead
	paused   bool
	// frozen holds every window as it was when the user paused.
	frozen []*snapshot.Snapshot

	mode mode
	// focus is the panel with the cursor.
	focus       mode
	board       board
	groups      groupPanel
	nodes       nodePanel
	mitigations mitigationPanel
	filter      textinput.Model
	password    textinput.Model
	page        func(width int) []string
	onScanPage  bool
	pager       viewport.Model
	// body is what lies between the verdict and the footer, as last drawn.
	body []string

	dialog *dialog
	// progress is how a long change goes. The goroutine that applies it writes this.
	progress atomic.Pointer[string]
	// unfinished is a change that was interrupted. changed is when the user last made one here.
	unfinished *journal.Entry
	changed    time.Time
	// presses counts keys and pastes. silenceBefore is the time between the last two.
	presses       int
	pressed       time.Time
	silenceBefore time.Duration

	notice      string
	noticeUntil time.Time
}

type (
	tickMsg     struct{ snapshot *snapshot.Snapshot }
	switchedMsg struct{ snapshot *snapshot.Snapshot }
	frozenMsg   struct{ snapshots []*snapshot.Snapshot }
)

func newScreen(source Snapshots, options Options, first *snapshot.Snapshot) *screen {
	s := &screen{
		source: source, theme: options.Theme, operator: options.Operator, now: first.Time, window: first.Window, bell: options.Bell,
		past: options.Past, scanner: options.Scanner, stage: options.Stage, storySoFar: options.EventLog, story: options.EventLog(), writeNote: options.WriteNote,
		setPassword: options.SetPassword, mode: onKeys, focus: onKeys, filter: textinput.New(), pager: viewport.New(),
	}
	s.operator.Progress = func(step string, done, total int) {
		s.progress.Store(new(fmt.Sprintf(": %s, %d of %d", step, done, total)))
	}
	s.filter.Prompt, s.filter.CharLimit = " filter: ", 200
	s.filter.SetStyles(textinput.Styles{})
	s.show(first)
	return s
}

func (s *screen) Init() tea.Cmd {
	cmds := []tea.Cmd{playTick()}
	if !s.replaying() {
		cmds = []tea.Cmd{s.tick(), s.findUnfinished()}
	}
	if s.theme.FollowsBackground {
		cmds = append(cmds, tea.RequestBackgroundColor)
	}
	return tea.Batch(cmds...)
}

func (s *screen) tick() tea.Cmd {
	source, window := s.source, s.window
	return tea.Tick(time.Until(source.NextSnapshot(time.Now())), func(time.Time) tea.Msg {
		return tickMsg{source.Snapshot(time.Now(), window)}
	})
}

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		s.width, s.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		if s.theme.FollowsBackground && !msg.IsDark() {
			glyphs := s.theme.Glyphs
			s.theme = themes.Light()
			s.theme.Glyphs = glyphs
		}
	case tickMsg:
		s.now, cmd = msg.snapshot.Time, tea.Batch(s.tick(), s.hear(s.storySoFar()))
		if s.paused || msg.snapshot.Window != s.window || !s.worthShowing(msg.snapshot) {
			// Only the age has changed.
			return s, cmd
		}
		s.show(msg.snapshot)
	case switchedMsg:
		if !s.paused && msg.snapshot.Window == s.window {
			s.show(msg.snapshot)
		}
	case playMsg:
		return s, tea.Batch(playTick(), s.play())
	case frameMsg:
		s.showFrame(msg)
	case noteMsg:
		cmd = s.showNote(msg)
	case playedMsg:
		s.showPlayed(msg)
	case frozenMsg:
		if s.paused && !s.inPast() {
			s.frozen = msg.snapshots
			s.showFrozen()
		}
	case plannedMsg:
		cmd = s.showPlan(msg)
	case quietMsg:
		cmd = s.afterQuiet(msg)
	case appliedMsg:
		cmd = s.showOutcome(msg)
	case unfinishedMsg:
		s.unfinished = msg.entry
	case tea.KeyPressMsg:
		s.notePress()
		cmd = s.press(msg)
	case tea.PasteMsg:
		s.notePress()
		cmd = s.typeText(msg)
	default:
		cmd = s.typeText(msg)
	}
	s.arrange()
	return s, cmd
}

// worthShowing lets news through at once. Mere figures change at a pace that
// can be read, and that a slow link can carry.
func (s *screen) worthShowing(next *snapshot.Snapshot) bool {
	const cellsPerTick = 1600
	every := clock.Tick * time.Duration(min(max(s.width*s.height/cellsPerTick, 2), 4))
	return !next.SameFindings(s.snapshot) || len(next.Rules) != len(s.snapshot.Rules) || !s.snapshot.Settled ||
		next.Input != nil && next.Input.Offline && next != s.snapshot || next.Time.Sub(s.snapshot.Time) > every-clock.Tick/2
}

func (s *screen) show(snap *snapshot.Snapshot) {
	s.snapshot = snap
	if snap.Node(s.board.node) == nil {
		s.board.node = ""
	}
	s.board.update(snap)
}

func (s *screen) showFrozen() {
	// The window that was on the screen stays exactly as the user saw it.
	for i, snap := range s.frozen {
		if snap.Window == s.snapshot.Window {
			s.frozen[i] = s.snapshot
		}
	}
	if at := slices.Index(windows, s.window); at < len(s.frozen) {
		s.show(s.frozen[at])
	}
}

func (s *screen) togglePause() tea.Cmd {
	switch {
	case s.replaying():
		s.paused = !s.paused
		if times := s.past.Times(); !s.paused && s.position(times) == len(times)-1 {
			return s.goTo(times, 0)
		}
		return nil
	case s.paused:
		return s.resume()
	}
	s.paused = true
	source := s.source
	return func() tea.Msg {
		var msg frozenMsg
		for _, window := range windows {
			msg.snapshots = append(msg.snapshots, source.Snapshot(time.Now(), window))
		}
		return msg
	}
}

// resume returns to the present.
func (s *screen) resume() tea.Cmd {
	s.paused, s.frozen, s.playhead = false, nil, playhead{}
	return s.fetch()
}

func (s *screen) nextWindow() tea.Cmd {
	if s.inPast() {
		s.tell("The past is kept only in the live window.")
		return nil
	}
	s.window = windows[(slices.Index(windows, s.window)+1)%len(windows)]
	if s.paused {
		s.showFrozen()
		return nil
	}
	return s.fetch()
}

func (s *screen) fetch() tea.Cmd {
	source, window := s.source, s.window
	return func() tea.Msg { return switchedMsg{source.Snapshot(time.Now(), window)} }
}
