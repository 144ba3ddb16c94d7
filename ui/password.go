package ui

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
)

// passwordPanel has the key that opens a passwordPrompt, if a server is watched.
type passwordPanel struct{ setPassword func(string) }

func newPasswordPanel(options Options) panel { return passwordPanel{options.SetPassword} }

func (p passwordPanel) bindings(view) []binding {
	if p.setPassword == nil {
		return nil
	}
	return []binding{
		{keys: "P", help: "give the servers' new password, after it was rotated", only: onAnyList, section: sectionActions, run: p.open},
	}
}

func (p passwordPanel) open() effect {
	prompt := &passwordPrompt{setPassword: p.setPassword, input: textinput.New()}
	return effect{openModal: prompt, cmd: prompt.input.Focus()}
}

// passwordPrompt is the modal that reads a new password. What is typed is never drawn, and goes with the prompt when that closes.
type passwordPrompt struct {
	setPassword func(string)
	input       textinput.Model
}

func (p *passwordPrompt) bindings(view) []binding {
	return []binding{
		{keys: "enter", footer: "use it", run: p.submit},
		{keys: "esc", footer: "cancel", run: returns(effect{closeModal: true})},
	}
}

func (p *passwordPrompt) submit() effect {
	password := p.input.Value()
	if password == "" {
		return effect{closeModal: true}
	}
	p.setPassword(password)
	return effect{closeModal: true, notice: "keyheat logs in with that password from now on."}
}

func (p *passwordPrompt) update(msg tea.Msg, _ view) effect { return updateInput(&p.input, msg) }

func (p *passwordPrompt) prompt(view) string { return " new password (not shown): " }
