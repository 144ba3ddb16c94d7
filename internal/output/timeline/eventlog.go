package timeline

import (
	"slices"
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	// The first events are kept as well as the latest, since they show how an incident began.
	firstEvents, maxEvents = 100, 500
	maxRules               = 50
)

// EventLog is what an incident note needs from a run of snapshots. It is immutable: With returns a new one.
type EventLog struct {
	Began  time.Time
	Events []snapshot.Event
	// Dropped counts the events that are missing from the middle.
	Dropped int
	// Worst is the snapshot with the most severe finding under the most load, and Last is the latest.
	Worst, Last *snapshot.Snapshot
	// Rules has each rule as it was first seen, or when it last had a measured effect.
	Rules []snapshot.RuleStatus

	worstLoad snapshot.Number
	firing    int
}

// Firing counts the alerts that were not resolved at that time.
func (s *EventLog) Firing(at time.Time) int {
	count := s.firing
	for _, e := range s.Events {
		if e.Time.After(at) {
			count -= alertsRaised(e)
		}
	}
	return max(count, 0)
}

func alertsRaised(e snapshot.Event) int {
	switch e.State {
	case snapshot.Firing:
		return 1
	case snapshot.Resolved:
		return -1
	default:
		return 0
	}
}

// With returns the event log with one more snapshot added.
func (s EventLog) With(next *snapshot.Snapshot) *EventLog {
	if s.Last == nil {
		s.Began, s.Worst = next.Time, next
	}
	s.Last = next
	for _, e := range next.Events {
		s.firing += alertsRaised(e)
	}
	if len(next.Events) > 0 {
		s.Events = slices.Concat(s.Events, next.Events)
		if excess := len(s.Events) - maxEvents; excess > 0 {
			s.Events, s.Dropped = slices.Delete(s.Events, firstEvents, firstEvents+excess), s.Dropped+excess
		}
	}
	// Among equally bad moments the latest is preferred, since more is known about its keys by then.
	switch load := busiest(next); {
	case Gravity(next) > Gravity(s.Worst):
		s.Worst, s.worstLoad = next, load
	case Gravity(next) == Gravity(s.Worst) && load >= 0.9*s.worstLoad:
		s.Worst, s.worstLoad = next, max(load, s.worstLoad)
	}
	if len(next.Rules) > 0 {
		s.Rules = slices.Clone(s.Rules)
	}
	for _, m := range slices.Backward(next.Rules[:min(len(next.Rules), maxRules)]) {
		if at := slices.IndexFunc(s.Rules, func(known snapshot.RuleStatus) bool { return known.ID == m.ID }); at < 0 {
			s.Rules = append(s.Rules[max(len(s.Rules)+1-maxRules, 0):], m)
		} else if m.Effect != "" {
			s.Rules[at] = m
		}
	}
	return &s
}

// Gravity scores how severe a snapshot's first finding is. Higher is worse, and 0 means that it has none.
func Gravity(s *snapshot.Snapshot) int {
	if len(s.Findings) == 0 {
		return 0
	}
	f, gravity := &s.Findings[0], 1
	if f.IsAboutKeyOrSlot() {
		gravity += 2
	}
	if f.Severity == snapshot.Critical {
		gravity += 3
	}
	return gravity
}

func busiest(s *snapshot.Snapshot) (ops snapshot.Number) {
	for i := range s.Nodes {
		ops = max(ops, s.Nodes[i].Ops.Or(0))
	}
	return ops
}
