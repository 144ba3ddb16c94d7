package ui

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
)

// filterPrompt is the modal in which the user types a part of a key's name. It keeps the text after it closes.
type filterPrompt struct{ input textinput.Model }

func newFilterPrompt() *filterPrompt { return &filterPrompt{newTextInput(" filter: ", 200)} }

// newTextInput returns a text field that uses the terminal's own colours.
func newTextInput(prompt string, charLimit int) textinput.Model {
	input := textinput.New()
	input.Prompt = prompt
	input.CharLimit = charLimit
	input.SetStyles(textinput.Styles{})
	return input
}

func (f *filterPrompt) text() string { return f.input.Value() }

func (f *filterPrompt) clear() { f.input.Reset() }

func (f *filterPrompt) open() effect { return effect{openModal: f, cmd: f.input.Focus()} }

func (f *filterPrompt) close() effect {
	f.input.Blur()
	return effect{closeModal: true}
}

func (f *filterPrompt) bindings(view) []binding {
	return []binding{
		{keys: "enter", footer: "keep", run: f.close},
		{keys: "esc", footer: "clear", run: func() effect {
			f.clear()
			return f.close()
		}},
	}
}

func (f *filterPrompt) update(msg tea.Msg, _ view) effect { return updateInput(&f.input, msg) }

func (f *filterPrompt) prompt(view) string { return f.input.View() }

// updateInput passes a message, such as a key press or a paste, to a text field.
func updateInput(input *textinput.Model, msg tea.Msg) (e effect) {
	*input, e.cmd = input.Update(msg)
	return e
}
