package ui

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
)

func passwordBindings() []binding {
	ask := bind("P", "P", "", "give the servers' new password, after it was rotated", browsing, (*screen).askForPassword)
	ask.exists = func(s *screen) bool { return s.setPassword != nil }
	return []binding{
		ask,
		bind("enter", "enter", "use it", "", typingPassword, does((*screen).usePassword)),
		bind("esc", "esc", "cancel", "", typingPassword, does((*screen).dropPassword)),
	}
}

func (s *screen) askForPassword() tea.Cmd {
	s.mode, s.password = typingPassword, textinput.New()
	// The footer draws only the prompt.
	s.password.Prompt = " new password (not shown): "
	return s.password.Focus()
}

func (s *screen) usePassword() {
	if typed := s.password.Value(); typed != "" {
		s.setPassword(typed)
		s.tell("keyheat logs in with that password from now on.")
	}
	s.dropPassword()
}

func (s *screen) dropPassword() { s.mode, s.password = s.focus, textinput.Model{} }
