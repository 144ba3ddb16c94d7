package ui

import (
	"math"
	"slices"
	"strings"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"
)

// binding is one entry in the registry of keys, from which help is built too.
type binding struct {
	key.Binding
	modes mode
	// brief is its label in the footer, if it has a place there.
	brief string
	run   func(*screen) tea.Cmd
	// offered, if set, says whether that place is taken now.
	offered func(*screen) bool
	// exists, if set, says whether this screen has the key at all.
	exists func(*screen) bool
}

func (b binding) when(offered func(*screen) bool) binding {
	b.offered = offered
	return b
}

func bind(keys, shown, brief, help string, modes mode, run func(*screen) tea.Cmd) binding {
	return binding{key.NewBinding(key.WithKeys(strings.Fields(keys)...), key.WithHelp(shown, help)), modes, brief, run, nil, nil}
}

// does adapts a handler that has no command to return.
func does(handle func(*screen)) func(*screen) tea.Cmd {
	return func(s *screen) tea.Cmd { handle(s); return nil }
}

func moves(by func(*screen) int) func(*screen) tea.Cmd {
	return does(func(s *screen) { s.move(by(s)) })
}

// bindings are in the footer's order. The first match wins.
func (s *screen) bindings() []binding {
	return slices.DeleteFunc(allBindings(), func(b binding) bool { return b.exists != nil && !b.exists(s) })
}

func allBindings() []binding {
	return slices.Concat(dialogBindings(), []binding{
		bind("enter", "enter", "keep", "", filtering, does((*screen).keepFilter)),
		bind("esc", "esc", "clear", "", filtering, does((*screen).dropFilter)),
		bind("esc enter", "esc", "back", "", reading, does((*screen).closePage)),

		bind("enter", "enter", "its keys", "", onGroups, does((*screen).drillDown)),
		bind("enter", "enter", "details", "details of what is selected, or a group's keys", browsing&^onGroups, does((*screen).openDetails)),
		bind("i", "i", "advice", "all findings with their advice, and what keyheat cannot do here", browsing|reading,
			does(func(s *screen) { s.openPage(s.findingsPage) })).when(func(s *screen) bool { return len(s.snapshot.Findings) > 0 && s.mode != reading }),
	}, stageBindings(), pastBindings(), actionBindings(), passwordBindings(), viewBindings())
}

func dialogBindings() []binding {
	const scrolling = confirming | told
	hasSettings := func(s *screen) bool { return len(s.dialog.settings()) > 0 }
	return []binding{
		bind("enter", "enter", "apply", "", confirming, (*screen).confirm).when(func(s *screen) bool { return s.dialog.confirmable() }),
		bind("tab", "tab", "edit", "", confirming, func(s *screen) tea.Cmd { return s.editField(0) }).when(hasSettings),
		bind("esc", "esc", "cancel", "", planning|confirming, does((*screen).closeDialog)),
		bind("esc enter", "esc", "back", "", told, does((*screen).closeDialog)),
		bind("up", "", "", "", scrolling, moves(func(*screen) int { return -1 })),
		bind("down", "", "", "", scrolling, moves(func(*screen) int { return 1 })),
		bind("pgup", "", "", "", scrolling, moves(func(s *screen) int { return -s.height / 2 })),
		bind("pgdown", "", "", "", scrolling, moves(func(s *screen) int { return s.height / 2 })),

		bind("enter", "enter", "plan again", "", editing, (*screen).endEditing),
		bind("tab", "tab", "next", "", editing, func(s *screen) tea.Cmd { return s.nextField(1) }),
		bind("shift+tab", "", "", "", editing, func(s *screen) tea.Cmd { return s.nextField(-1) }),
		bind("esc", "esc", "back", "", editing, (*screen).askForPlan),
	}
}

func viewBindings() []binding {
	const anywhere, notTyping = browsing | reading | filtering | typingPassword | inDialog, browsing | reading
	return []binding{
		bind("v", "v", "view", "view: keys, patterns, slots and hash tags, callers", browsing, does((*screen).nextView)),
		bind("tab", "tab", "panel", "move between the keys, the nodes and the mitigations", browsing, does(func(s *screen) { s.switchPanel(1) })),
		bind("shift+tab", "", "", "", browsing, does(func(s *screen) { s.switchPanel(-1) })),
		bind("n", "n", "narrow", "", onNodes, does((*screen).narrow)),
		bind("/", "/", "filter", "filter the keys by name", browsing, (*screen).startFilter),
		bind("s", "s", "sort", "sort by ops, bytes, CPU, share, writes, size or name", onKeys, does((*screen).nextSort)),
		bind("w", "w", "window", "window: the last second, 10 s or 60 s", notTyping, (*screen).nextWindow),
		bind("space", "space", "pause", "pause the screen, or return to the present; sampling goes on", notTyping, (*screen).togglePause),
		bind("n", "n", "", "narrow the keys to the selected node, or widen again", onKeys, does((*screen).narrow)),
		bind("y", "y", "copy", "copy the key's name or the node's address", notTyping, (*screen).copySelected),
		bind("e", "e", "", "events: alerts, and how findings and rules came and went", notTyping, does(func(s *screen) { s.openPage(s.eventsPage) })),
		bind("N", "N", "", "write the incident's note, in Markdown", notTyping, (*screen).askForNote),
		bind("f", "f", "", "the LFU counters; again to start or cancel a scan of them", notTyping, does((*screen).scanKey)),
		bind("a", "a", "", "the applications that report to the tap", notTyping, does(func(s *screen) { s.openPage(s.appsPage) })),
		bind("esc", "esc", "", "go back; drop the filter, the narrowing, the selection", browsing, does((*screen).back)),

		bind("up k", "up, k", "", "move up; the cursor then stays with its key", notTyping, moves(func(*screen) int { return -1 })),
		bind("down j", "down, j", "", "move down", notTyping, moves(func(*screen) int { return 1 })),
		bind("pgup", "pgup", "", "move up a page", notTyping, moves(func(s *screen) int { return -s.height / 2 })),
		bind("pgdown", "pgdown", "", "move down a page", notTyping, moves(func(s *screen) int { return s.height / 2 })),
		bind("home g", "home, g", "", "go to the top", notTyping, moves(func(*screen) int { return math.MinInt32 })),
		bind("end G", "end, G", "", "go to the end", notTyping, moves(func(*screen) int { return math.MaxInt32 })),

		bind("?", "?", "help", "this page", notTyping, does(func(s *screen) { s.openPage(s.helpPage) })),
		bind("q", "q", "quit", "quit", notTyping, func(*screen) tea.Cmd { return tea.Quit }),
		bind("ctrl+c", "ctrl+c", "", "", anywhere, func(*screen) tea.Cmd { return tea.Quit }),
		bind("ctrl+z", "ctrl+z", "", "suspend", anywhere, func(*screen) tea.Cmd { return tea.Suspend }),
	}
}

func (s *screen) press(msg tea.KeyPressMsg) tea.Cmd {
	s.notice = ""
	for _, b := range s.bindings() {
		if b.modes&s.mode != 0 && key.Matches(msg, b.Binding) {
			return b.run(s)
		}
	}
	if s.mode == confirming {
		return s.typeWord(msg)
	}
	return s.typeText(msg)
}

func (s *screen) notePress() {
	now := time.Now()
	s.presses, s.pressed, s.silenceBefore = s.presses+1, now, now.Sub(s.pressed)
}

func (s *screen) tell(notice string) { s.notice, s.noticeUntil = notice, s.now.Add(8*time.Second) }

func (s *screen) move(by int) {
	switch s.mode {
	case onKeys:
		s.board.move(by)
	case onGroups:
		s.groups.move(by)
	case onNodes:
		s.nodes.move(by)
	case onMitigations:
		s.mitigations.move(by)
	default:
		s.pager.SetYOffset(s.pager.YOffset() + by)
	}
}

func (s *screen) switchPanel(by int) {
	panels := []mode{s.lowerPanel(), onNodes}
	if s.mitigationRoom() > 0 {
		panels = append(panels, onMitigations)
	}
	s.focus = panels[(slices.Index(panels, s.focus)+by+len(panels))%len(panels)]
	s.mode = s.focus
	if row := s.board.selected(); row != nil && s.focus == onNodes {
		s.nodes.addr = row.Node
	}
}

func (s *screen) narrow() {
	addr := s.nodes.addr
	if row := s.board.selected(); row != nil && s.focus == onKeys {
		addr = row.Node
	}
	if s.board.node == addr || s.board.node != "" && s.focus == onKeys {
		addr = ""
	}
	s.board.node, s.groups, s.mode, s.focus = addr, groupPanel{}, onKeys, onKeys
	s.board.update(s.snapshot)
}

func (s *screen) nextSort() {
	s.board.order = (s.board.order + 1) % len(orders)
	s.board.update(s.snapshot)
}

func (s *screen) back() {
	switch {
	case s.focus == onGroups:
		s.showView(nil, nil)
	case s.focus != onKeys:
		s.mode, s.focus = s.lowerPanel(), s.lowerPanel()
	case s.board.filter != "":
		s.dropFilter()
	case s.board.node != "":
		s.board.node = ""
	case s.board.within != nil:
		s.showView(s.board.within.view, &s.board.within.group.Name)
	default:
		s.board.pinned = nil
	}
	s.board.update(s.snapshot)
}

func (s *screen) startFilter() tea.Cmd {
	s.mode, s.focus, s.groups = filtering, onKeys, groupPanel{}
	return s.filter.Focus()
}

func (s *screen) typeText(msg tea.Msg) (cmd tea.Cmd) {
	switch s.mode {
	case editing:
		s.dialog.input, cmd = s.dialog.input.Update(msg)
	case typingPassword:
		s.password, cmd = s.password.Update(msg)
	case filtering:
		s.filter, cmd = s.filter.Update(msg)
		s.board.filter = s.filter.Value()
		s.board.update(s.snapshot)
	}
	return cmd
}

func (s *screen) keepFilter() {
	s.filter.Blur()
	s.mode = onKeys
}

func (s *screen) dropFilter() {
	s.keepFilter()
	s.filter.Reset()
	s.board.filter = ""
	s.board.update(s.snapshot)
}

func (s *screen) openDetails() {
	if s.focus == onKeys {
		s.board.move(0)
	}
	s.openPage(s.details)
}

func (s *screen) openPage(page func(width int) []string) {
	s.mode, s.page, s.onScanPage = reading, page, false
	s.pager.GotoTop()
}

func (s *screen) closePage() { s.mode, s.page, s.onScanPage = s.focus, nil, false }

// copySelected shows what it copied, since tmux and some terminals drop the request.
func (s *screen) copySelected() tea.Cmd {
	text := s.nodes.addr
	if g := s.groups.selected(); g != nil && s.focus == onGroups {
		text = g.Name
	} else if s.focus != onNodes {
		row := s.selectedRow()
		if row == nil {
			return nil
		}
		// A name that needs escapes is copied as redis-cli reads it.
		if text = row.Text; text != string(row.Raw) || text == "" {
			text = `"` + text + `"`
		}
	}
	s.tell("copied: " + text)
	return tea.SetClipboard(text)
}
