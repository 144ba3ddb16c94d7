package ui

import (
	"fmt"
	"strconv"

	tea "charm.land/bubbletea/v2"
)

// Stage is a demo, whose scenario the user can switch. Only there is the user urged to try the remedies.
type Stage struct {
	Scenarios []Scenario
	Playing   string
	Play      func(name string) error
}

// Scenario is one of a demo's.
type Scenario struct{ Name, Description string }

type playedMsg struct {
	Scenario
	err error
}

func (s *screen) inDemo() bool { return s.stage != nil }

func stageBindings() []binding {
	const where = browsing | reading
	all := []binding{bind("d", "d", "scenario", "the demo's scenarios, which the digits switch between", where, does(func(s *screen) { s.openPage(s.stagePage) })).
		when(func(s *screen) bool { return s.mode != reading })}
	for number := 1; number <= 10; number++ {
		all = append(all, bind(strconv.Itoa(number%10), "", "", "", where, func(s *screen) tea.Cmd { return s.playScenario(number - 1) }))
	}
	for i := range all {
		all[i].exists = (*screen).inDemo
	}
	return all
}

func (s *screen) playScenario(at int) tea.Cmd {
	if at >= len(s.stage.Scenarios) {
		return nil
	}
	scenario, play := s.stage.Scenarios[at], s.stage.Play
	s.closePage()
	s.board.pinned = nil
	return tea.Batch(s.resume(), func() tea.Msg { return playedMsg{scenario, play(scenario.Name)} })
}

func (s *screen) showPlayed(msg playedMsg) {
	if msg.err != nil {
		s.tell(sentence(msg.err))
		return
	}
	s.stage.Playing = msg.Name
	s.tell(msg.Name + ": " + msg.Description)
}

func (s *screen) stagePage(width int) []string {
	const nameWidth = 17
	lines := []string{s.theme.Heading.Render("SCENARIOS") + s.theme.Faint.Render(", press a digit")}
	for i, scenario := range s.stage.Scenarios {
		style := s.theme.Text
		if scenario.Name == s.stage.Playing {
			style = s.theme.Strong
		}
		label := s.theme.Accent.Render(fmt.Sprint((i+1)%10, "  ")) + style.Render(padded(scenario.Name, nameWidth))
		for _, line := range s.wrap(scenario.Description, width-nameWidth-3) {
			lines, label = append(lines, label+style.Render(line)), padded("", nameWidth+3)
		}
	}
	return lines
}
