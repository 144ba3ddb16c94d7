package ui

import (
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/model/snapshot"
)

// remedyKey is the key that proposes a remedy, with its labels for the footer, the verdict and the help.
type remedyKey struct {
	action                 actions.Action
	key, brief, hint, help string
}

var remedyKeys = []remedyKey{
	{actions.Cache, "c", "cache", "cache it", "cache the key in the applications"},
	{actions.Copies, "r", "copies", "replica keys", "replica keys: spread its reads over copies on other nodes"},
	{actions.TTL, "t", "ttl", "extend its TTL", "change its TTL"},
	{actions.ReplicaReads, "R", "", "read from replicas", "read it from its node's replicas"},
	{actions.Merge, "m", "", "merge its writes", "merge its concurrent increments into one"},
	{actions.Split, "S", "", "split it", "split a counter, a stock figure, a set or a hash into parts"},
	{actions.Limit, "L", "", "", "limit its reads to a rate"},
}

func actionBindings() (all []binding) {
	const where = browsing | reading
	for _, r := range remedyKeys {
		all = append(all, bind(r.key, r.key, r.brief, r.help, where, func(s *screen) tea.Cmd { return s.proposeRemedy(r.action) }))
	}
	all = slices.Insert(all, 0, bind("x", "x", "withdraw", "", onMitigations, (*screen).proposeWithdrawal))
	all = append(all,
		bind("u", "u", "undo", "undo your newest change", where, (*screen).proposeUndo),
		bind("x", "x", "", "withdraw the selected rule, whoever made it", where, (*screen).proposeWithdrawal),
		bind("F", "F", "", "finish a change that was interrupted", where, func(s *screen) tea.Cmd { return s.propose(actions.Request{Action: actions.Finish}) }),
	)
	for i, b := range all {
		all[i].offered = func(s *screen) bool {
			mayUndo := !s.changed.IsZero() || s.unfinished != nil || len(s.snapshot.Rules) > 0
			return s.canAct() && s.focus&(onNodes|onGroups) == 0 && (b.brief != "undo" || mayUndo)
		}
		all[i].run = func(s *screen) tea.Cmd {
			if s.refusesToAct() {
				return nil
			}
			return b.run(s)
		}
	}
	return all
}

// selectedRow is nil unless the cursor is on one key.
func (s *screen) selectedRow() *snapshot.Row {
	switch {
	case s.focus == onKeys:
		return s.board.selected()
	case s.focus == onMitigations && s.mitigations.selected().KeyCount == 1:
		return snapshot.UnknownRow(s.mitigations.selected().Key)
	}
	return nil
}

func (s *screen) proposeRemedy(action actions.Action) tea.Cmd {
	switch row := s.selectedRow(); {
	case row == nil:
		s.tell("Select a key first.")
	case row.Truncated:
		s.tell("Only the start of this key's name was kept, so no action can name it.")
	default:
		if s.focus == onKeys {
			s.board.move(0)
		}
		return s.propose(actions.Suggest(action, row))
	}
	return nil
}

func (s *screen) proposeUndo() tea.Cmd {
	request := actions.Request{Action: actions.Undo}
	if s.undoesUnfinished() {
		request.ID = s.unfinished.ID
	}
	return s.propose(request)
}

func (s *screen) undoesUnfinished() bool {
	return s.unfinished != nil && s.unfinished.Undoes == "" && s.changed.IsZero()
}

func (s *screen) proposeWithdrawal() tea.Cmd {
	var m *snapshot.RuleStatus
	if row := s.selectedRow(); s.focus == onMitigations {
		m = s.mitigations.selected()
	} else if row != nil {
		m = s.snapshot.RuleFor(row)
	}
	if m == nil {
		s.tell("Select a key that has a rule, or a rule among the mitigations.")
		return nil
	}
	return s.propose(actions.Request{Action: actions.Withdraw, ID: m.ID})
}

// hints offer what the keys would do about the verdict, as the cursor stands.
func (s *screen) hints() (hints cell) {
	theme, row := s.theme, s.selectedRow()
	if !s.canAct() || s.dialog != nil {
		return nil
	}
	offer := func(key, label string) {
		hints = append(hints, piece{key + " ", theme.Accent.Bold(true)}, piece{label + "   ", theme.Text})
	}
	if e := s.unfinished; e != nil {
		hints = styled("Change "+escape.Text(e.ID)+" was interrupted.  ", theme.Critical)
		if offer("F", "finish it"); s.undoesUnfinished() {
			offer("u", "take it back")
		}
		return hints
	}
	// The snapshot does not show a change at once.
	if row == nil || s.now.Sub(s.changed) < 2*time.Second {
		return nil
	}
	switch m, findings := s.snapshot.RuleFor(row), s.snapshot.Findings; {
	case m != nil && m.Effect == snapshot.Relieved && s.inDemo() && !s.changed.IsZero():
		offer("u", "undo, and the heat comes back")
	case m != nil && m.Effect == snapshot.Measuring:
	case len(findings) > 0 && findings[0].Key != nil && findings[0].SameKey(row.Original()):
		for _, r := range remedyKeys {
			if r.hint != "" && findings[0].Offers(snapshot.OptionalString(r.action)) {
				offer(r.key, r.hint)
			}
		}
	case len(findings) > 0 && findings[0].Key != nil && s.focus == onKeys && !row.Ops.Known():
		// The cursor has stayed with a key that has gone quiet, perhaps far down the list.
		offer("esc", "go to "+findings[0].Short(40))
	}
	if s.inDemo() && len(hints) > 0 {
		hints = slices.Insert(hints, 0, piece{"Try it:  ", theme.Good.Bold(true)})
	}
	return hints
}
