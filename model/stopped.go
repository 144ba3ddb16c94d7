package model

import "time"

// heartbeat tells when keyheat itself has stood still, as after Ctrl-Z. No node is to blame for that silence.
type heartbeat struct {
	// last is zero where nobody beats.
	last, resumed time.Time
	untold        time.Duration
}

func (h *heartbeat) check(now time.Time) {
	const missed = 2 * time.Second
	if gap := now.Sub(h.last); !h.last.IsZero() && gap > missed {
		h.last, h.resumed, h.untold = now, now, gap
	}
}

// Beat is to be called on every tick. It returns how long keyheat has just stood still, if it has.
func (m *Model) Beat(now time.Time) (stopped time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &m.heartbeat
	h.check(now)
	stopped, h.untold, h.last = h.untold, 0, now
	return stopped
}

// StoppedSince reports whether keyheat has stood still between then and now.
func (m *Model) StoppedSince(then time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heartbeat.check(time.Now())
	return m.heartbeat.resumed.After(then)
}
