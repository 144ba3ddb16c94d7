// Package clock has the ticks on which keyheat works. Nothing here reads the
// time by itself, but for SleepUntil, so a simulation can supply its own.
package clock

import (
	"context"
	"sync"
	"time"
)

// Tick is how often nodes are polled and snapshots are taken.
const Tick = 250 * time.Millisecond

// Schedule says when the ticks fall, and notices when keyheat itself has been
// suspended, as by Ctrl-Z. It is safe for concurrent use.
type Schedule struct {
	start time.Time

	mu sync.Mutex
	// lastBeat is zero until Beat is called, so that reading a file at its own pace is never a suspension.
	lastBeat time.Time
	resumed  time.Time
	// unreported is the length of a suspension that Beat has not returned yet.
	unreported time.Duration
}

// NewSchedule returns a schedule whose first tick falls at start.
func NewSchedule(start time.Time) *Schedule { return &Schedule{start: start} }

// Start is when the first tick falls.
func (s *Schedule) Start() time.Time { return s.start }

// NextTick returns the first tick after now. Every node is polled on the same
// ticks, so their figures cover the same time.
func (s *Schedule) NextTick(now time.Time) time.Time {
	return s.start.Add(now.Sub(s.start).Truncate(Tick) + Tick)
}

// NextSnapshot returns when, after now, a snapshot will next be freshest: a
// little after a tick, when the polls are in.
func (s *Schedule) NextSnapshot(now time.Time) time.Time {
	const pollsTake = 35 * time.Millisecond
	return s.NextTick(now.Add(-pollsTake)).Add(pollsTake)
}

// Beat must be called on every tick. It returns how long keyheat has just been suspended, or 0.
func (s *Schedule) Beat(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteSuspension(now)
	suspended := s.unreported
	s.unreported = 0
	s.lastBeat = now
	return suspended
}

// SuspendedBetween reports whether keyheat has been suspended between then and now.
func (s *Schedule) SuspendedBetween(then, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteSuspension(now)
	return s.resumed.After(then)
}

// RunningSince returns when keyheat started, or last resumed. No node is to blame for its silence before that.
func (s *Schedule) RunningSince(now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.missedBeats(now):
		return now
	case s.resumed.IsZero():
		return s.start
	}
	return s.resumed
}

func (s *Schedule) missedBeats(now time.Time) bool {
	return !s.lastBeat.IsZero() && now.Sub(s.lastBeat) > 2*time.Second
}

func (s *Schedule) noteSuspension(now time.Time) {
	if s.missedBeats(now) {
		s.unreported = now.Sub(s.lastBeat)
		s.lastBeat = now
		s.resumed = now
	}
}

// SleepUntil reports whether the time came before ctx ended.
func SleepUntil(ctx context.Context, when time.Time) bool {
	timer := time.NewTimer(time.Until(when))
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
