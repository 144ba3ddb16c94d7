package ui

import (
	tea "charm.land/bubbletea/v2"
)

// Stage is a running demo, whose scenario the user can switch.
type Stage struct {
	Scenarios []Scenario
	// Playing is the name of the scenario that is running.
	Playing string
	// Play switches to the scenario of that name.
	Play func(name string) error
}

// Scenario is a pattern of traffic that the demo can play.
type Scenario struct{ Name, Description string }

// scenarioMsg reports that the demo has switched to a scenario, or has failed to.
type scenarioMsg struct {
	Scenario
	err error
}

// stagePage lists the demo's scenarios, and switches between them.
type stagePage struct {
	// stage is nil outside the demo.
	stage *Stage
}

func newStagePage(options Options) panel { return &stagePage{options.Stage} }

// scenarioKeys are those of the keyboard's top row. Each selects one scenario, in order.
const scenarioKeys = "1234567890-="

func scenarioKey(index int) string { return scenarioKeys[index : index+1] }

func (p *stagePage) bindings(v view) []binding {
	if p.stage == nil {
		return nil
	}
	all := []binding{pageBinding(p, "d", textIf(v.mode != onPage, "scenario"), "the demo's scenarios, and the keys that switch to them")}
	for i, scenario := range p.stage.Scenarios {
		all = append(all, binding{keys: scenarioKey(i), run: func() effect { return p.play(scenario) }})
	}
	return inSection(sectionInspect, all)
}

func (p *stagePage) play(scenario Scenario) effect {
	play := p.stage.Play
	return effect{closePage: true, unpinKey: true, resume: true, cmd: func() tea.Msg { return scenarioMsg{scenario, play(scenario.Name)} }}
}

func (p *stagePage) update(msg tea.Msg, _ view) effect {
	switched, ok := msg.(scenarioMsg)
	switch {
	case !ok:
		return effect{}
	case switched.err != nil:
		return effect{notice: sentence(switched.err)}
	}
	p.stage.Playing = switched.Name
	return effect{notice: switched.Name + ": " + switched.Description}
}

func (p *stagePage) lines(v view, width int) []string {
	const keyWidth, nameWidth = 3, 17
	theme := v.theme
	lines := []string{theme.Heading.Render("SCENARIOS") + theme.Faint.Render(", press the key of one")}
	for i, scenario := range p.stage.Scenarios {
		style := theme.Text
		if scenario.Name == p.stage.Playing {
			style = theme.Strong
		}
		label := theme.Accent.Render(padded(scenarioKey(i), keyWidth)) + style.Render(padded(scenario.Name, nameWidth))
		description := paragraph(theme, style, scenario.Description, width-keyWidth-nameWidth)
		lines = append(lines, withLabel(label, theme.Text, keyWidth+nameWidth, description)...)
	}
	return lines
}
