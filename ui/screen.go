package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/themes"
)

// screen is the root model. It routes messages to the panels, applies their effects and lays them out.
type screen struct {
	theme    *themes.Theme
	size     size
	keyboard keyboard

	playback  *playback
	dashboard *dashboard
	actions   *actionPanel
	// panels holds the three above, and then those of panelTable.
	panels []panel

	pager pager
	// modal is nil unless a dialog or a prompt is open.
	modal  modal
	footer footer
	// body is the dashboard or the open page as last drawn. It is kept because most ticks change only the status line.
	body []string
}

func newScreen(options Options, playback *playback) *screen {
	s := &screen{theme: options.Theme, playback: playback, dashboard: newDashboard(), actions: newActionPanel(options), pager: newPager()}
	s.panels = []panel{s.dashboard, s.playback, s.actions}
	for _, newPanel := range panelTable {
		s.panels = append(s.panels, newPanel(options))
	}
	return s
}

func (s *screen) Init() tea.Cmd {
	cmds := []tea.Cmd{s.playback.nextTick()}
	if !s.playback.state().replaying {
		cmds = append(cmds, s.actions.findUnfinished())
	}
	if s.theme.FollowsBackground {
		cmds = append(cmds, tea.RequestBackgroundColor)
	}
	return tea.Batch(cmds...)
}

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		s.size = size{msg.Width, msg.Height}
	case tea.BackgroundColorMsg:
		s.theme = s.theme.ForBackground(msg.IsDark())
	case tea.KeyPressMsg:
		s.keyboard.record(time.Now())
		s.footer.notice = ""
		cmd = s.apply(s.press(msg))
	case tea.PasteMsg:
		s.keyboard.record(time.Now())
		cmd = s.broadcast(msg)
	case tickMsg, playTickMsg:
		shown := s.playback.snapshot
		cmd = s.broadcast(msg)
		if s.playback.snapshot == shown {
			// Only the data's age has changed, and that is not in the body.
			return s, cmd
		}
	default:
		cmd = s.broadcast(msg)
	}
	s.layOut()
	return s, cmd
}

// press runs the first active binding that has the key.
func (s *screen) press(msg tea.KeyPressMsg) effect {
	v := s.view()
	for _, b := range s.activeBindings(v) {
		if b.has(msg.String()) {
			return b.run()
		}
	}
	if s.modal != nil {
		return s.modal.update(msg, v)
	}
	return effect{}
}

// broadcast gives a message to every panel that handles messages, and to the open modal.
func (s *screen) broadcast(msg tea.Msg) tea.Cmd {
	var cmds []tea.Cmd
	for _, p := range s.panels {
		if r, ok := p.(receiver); ok {
			cmds = append(cmds, s.apply(r.update(msg, s.view())))
		}
	}
	if s.modal != nil {
		cmds = append(cmds, s.apply(s.modal.update(msg, s.view())))
	}
	return tea.Batch(cmds...)
}

// apply carries out an effect, and returns the command that is left to run.
func (s *screen) apply(e effect) tea.Cmd {
	if e.notice != "" {
		s.footer.showNotice(e.notice, s.playback.now)
	}
	if e.openPage != nil || e.closePage {
		s.pager.show(e.openPage)
	}
	if e.openModal != nil || e.closeModal {
		s.modal = e.openModal
	}
	switch {
	case e.move != 0 && s.pager.page != nil:
		s.pager.scroll(e.move)
	case e.move != 0:
		s.dashboard.move(e.move)
	case e.pinKey:
		s.dashboard.keys.pin()
	case e.unpinKey:
		s.dashboard.keys.unpin()
	}
	if e.resume {
		return tea.Batch(s.playback.resume(), e.cmd)
	}
	return e.cmd
}

func (s *screen) view() view {
	v := view{
		size: s.size, playbackState: s.playback.state(), theme: s.theme, readOnly: s.actions.operator.ReadOnly, keyboard: s.keyboard,
		mode: s.dashboard.focus, focus: s.dashboard.focus, selected: s.dashboard.selectionIn(s.dashboard.focus), page: s.pager.page,
	}
	if s.modal != nil {
		v.mode = inModal
	} else if v.page != nil {
		v.mode = onPage
	}
	return v
}

// allBindings returns every key but those of modals, in the order of the footer and the help page.
func (s *screen) allBindings(v view) []binding {
	openHelp := func() effect { return effect{openPage: newHelpPage(s.allBindings(v))} }
	all := commonBindings(v, openHelp)
	for _, p := range s.panels {
		all = append(all, p.bindings(v)...)
	}
	slices.SortStableFunc(all, func(a, b binding) int { return cmp.Compare(a.section, b.section) })
	return all
}

// activeBindings returns the keys that work now.
func (s *screen) activeBindings(v view) []binding {
	if s.modal != nil {
		return append(s.modal.bindings(v), interruptBindings()...)
	}
	return slices.DeleteFunc(s.allBindings(v), func(b binding) bool { return !b.worksIn(v.mode) })
}

// layOut brings the lists up to date and draws the body. It follows every change, so that View changes nothing.
func (s *screen) layOut() {
	focus := s.dashboard.focus
	s.dashboard.arrange(s.playback.snapshot, s.size)
	if s.dashboard.focus != focus && s.modal == nil {
		// The list that had the cursor has gone, and the page may describe one of its rows.
		s.pager.show(nil)
	}
	switch {
	case s.size.tooSmall():
		s.body = nil
	case s.pager.page != nil:
		s.body = s.pager.draw(s.view())
	default:
		s.body = s.dashboard.draw(s.view())
	}
	s.body = s.clipped(s.body)
}

// clipped returns the lines, each cut to the terminal's width.
func (s *screen) clipped(lines []string) []string {
	cut := make([]string, len(lines))
	for i, line := range lines {
		cut[i] = ansi.Truncate(line, s.size.width, "")
	}
	return cut
}

func (s *screen) View() tea.View {
	lines := s.lines(s.view())
	frame := tea.NewView(strings.Join(lines[:min(len(lines), s.size.height)], "\n"))
	frame.AltScreen = true
	return frame
}

func (s *screen) lines(v view) []string {
	if v.tooSmall() {
		// The verdict is still worth having.
		text := fmt.Sprintf("%s Widen the window to %dx%d for more.", v.snapshot.Verdict, minWidth, minHeight)
		return s.clipped(wrap(v.theme, text, v.width))
	}
	prompt := ""
	if s.modal != nil {
		prompt = s.modal.prompt(v)
	}
	return slices.Concat(
		s.clipped([]string{statusLine(v)}),
		s.clipped(verdictLines(v, s.actions.hints(v))),
		withHeight(s.body, v.bodyHeight()),
		s.clipped([]string{s.footer.draw(v, prompt, s.activeBindings(v), s.pager.hasMore())}),
	)
}
