package ui

import "time"

// keyboard tracks the timing of key presses and pastes, so that a dialog can tell a deliberate key from pasted text.
type keyboard struct {
	presses   int
	lastPress time.Time
	// lastGap is the time between the last two presses.
	lastGap time.Duration
}

func (k *keyboard) record(now time.Time) {
	k.presses++
	k.lastGap = now.Sub(k.lastPress)
	k.lastPress = now
}
