package ui

import (
	"context"
	"errors"
	"strings"
	"time"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
)

// loneKey is the silence on both sides of a key that a person pressed. Pasted
// text and a held key have less.
const loneKey = 25 * time.Millisecond

// dialog is one request on its way from a key press to a change. Its target is
// fixed when it opens.
type dialog struct {
	request actions.Request
	// plan is nil while there is none to confirm.
	plan *actions.Plan
	// asked numbers the plans, so that a late one is not taken for the newest.
	asked int
	// armed is set once the keyboard has been quiet with the plan in view.
	armed bool
	// word is what has been typed of the word that forces a risky plan.
	word string

	// field is the setting that is being edited.
	field int
	input textinput.Model

	// remarks come before the plan, or in its place: an error, or what went unplanned.
	remarks []string
	failed  bool
}

type (
	plannedMsg struct {
		dialog *dialog
		asked  int
		plan   *actions.Plan
		err    error
	}
	// quietMsg follows a wait, which began after that many key presses.
	quietMsg struct {
		plan    *actions.Plan
		presses int
		applies bool
	}
	appliedMsg struct {
		result *actions.Result
		err    error
	}
	unfinishedMsg struct{ entry *journal.Entry }
)

// refusesToAct says why, if it does.
func (s *screen) refusesToAct() bool {
	switch {
	case s.replaying():
		s.tell("This is a recording, so no action can be taken.")
	case s.snapshot.Input != nil && s.snapshot.Input.Offline:
		s.tell("No server is being watched, so no action can be taken.")
	case s.inPast():
		s.tell("This is the past. Press space for the present, and act there.")
	case s.operator.ReadOnly:
		s.tell("Read-only mode disables all actions.")
	}
	return !s.canAct()
}

func (s *screen) propose(request actions.Request) tea.Cmd {
	s.dialog = &dialog{request: request, input: textinput.New()}
	s.dialog.input.Prompt, s.dialog.input.CharLimit = "", 500
	s.dialog.input.SetStyles(textinput.Styles{})
	s.openPage(s.dialogPage)
	return s.askForPlan()
}

func (s *screen) askForPlan() tea.Cmd {
	d, operator := s.dialog, s.operator
	s.mode, d.plan, d.armed, d.word, d.failed = planning, nil, false, "", false
	d.asked++
	request, asked := d.request, d.asked
	return func() tea.Msg {
		plan, err := operator.Plan(context.Background(), request)
		return plannedMsg{d, asked, plan, err}
	}
}

func (s *screen) showPlan(msg plannedMsg) tea.Cmd {
	d := s.dialog
	if d != msg.dialog || d.asked != msg.asked {
		return nil
	}
	if s.mode = confirming; msg.err != nil {
		d.remarks, d.failed = []string{sentence(msg.err)}, true
		return nil
	}
	// Planning again is for the very change that this plan names.
	d.plan, d.request.ID = msg.plan, msg.plan.Request.ID
	s.pager.GotoTop()
	return s.awaitQuiet(actions.QuietBeforeConfirming, false)
}

func (s *screen) awaitQuiet(length time.Duration, applies bool) tea.Cmd {
	msg := quietMsg{s.dialog.plan, s.presses, applies}
	return tea.Tick(length, func(time.Time) tea.Msg { return msg })
}

func (s *screen) afterQuiet(msg quietMsg) tea.Cmd {
	switch d := s.dialog; {
	case d == nil || d.plan != msg.plan || s.mode == applying:
	case msg.applies && msg.presses == s.presses && s.mode == confirming:
		return s.apply()
	case msg.applies:
		s.tell(notAlone)
	case msg.presses == s.presses:
		d.armed = true
	default:
		return s.awaitQuiet(actions.QuietBeforeConfirming, false)
	}
	return nil
}

const notAlone = "That came with other keys, so it confirms nothing. Press enter by itself."

func (d *dialog) confirmable() bool {
	return d.plan != nil && d.armed && d.plan.Blocker(d.word == actions.ForceWord) == nil
}

func (d *dialog) risky() bool { return d.plan != nil && d.plan.Level() == actions.Risk }

func (s *screen) confirm() tea.Cmd {
	switch {
	// A screen that is too small shows no plan.
	case !s.dialog.confirmable() || s.tooSmall():
		return nil
	case s.silenceBefore < loneKey:
		s.tell(notAlone)
		return nil
	}
	return s.awaitQuiet(loneKey, true)
}

func (s *screen) typeWord(msg tea.KeyPressMsg) tea.Cmd {
	d := s.dialog
	switch typed := d.word + msg.Text; {
	case !d.risky() && msg.Text == "y":
		return s.confirm()
	case !d.risky() || !d.armed:
	case msg.Code == tea.KeyBackspace:
		d.word = d.word[:max(len(d.word)-1, 0)]
	case strings.HasPrefix(actions.ForceWord, typed): //nolint:gocritic // the word so far is a prefix of the whole
		d.word = typed
	default:
		d.word = ""
	}
	return nil
}

func (s *screen) apply() tea.Cmd {
	s.mode = applying
	operator, plan, force := s.operator, s.dialog.plan, s.dialog.risky()
	s.progress.Store(new(""))
	return func() tea.Msg {
		result, err := operator.Apply(context.Background(), plan, force)
		return appliedMsg{result, err}
	}
}

func (s *screen) showOutcome(msg appliedMsg) tea.Cmd {
	d := s.dialog
	s.mode, d.plan = told, nil
	s.pager.GotoTop()
	switch {
	case errors.Is(msg.err, actions.ErrChanged):
		d.remarks = []string{sentence(msg.err) + " This is the plan now."}
		return s.askForPlan()
	case msg.err != nil:
		d.remarks, d.failed = []string{sentence(msg.err)}, true
	case len(msg.result.Notes) > 0:
		d.remarks = append([]string{msg.result.Text}, msg.result.Notes...)
	default:
		s.closeDialog()
		s.tell(msg.result.Text)
	}
	if msg.err == nil {
		s.changed = s.now
	}
	// The effect is to be watched, which a paused screen would hide.
	s.paused, s.frozen = false, nil
	return s.findUnfinished()
}

func (s *screen) closeDialog() {
	s.dialog = nil
	s.closePage()
}

func (s *screen) findUnfinished() tea.Cmd {
	operator := s.operator
	return func() tea.Msg {
		entry, _ := operator.Unfinished(context.Background()) // the verdict shows a server that does not answer
		return unfinishedMsg{entry}
	}
}

func sentence(err error) string {
	text := escape.Text(err.Error())
	if first := text[0]; first >= 'a' && first <= 'z' && !strings.ContainsAny(strings.Fields(text)[0], ".-") {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return text + "."
}
