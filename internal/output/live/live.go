// Package live takes one snapshot of the live window on every tick, whatever is
// on the screen, and hands it to the timeline, the alerts and the recordings.
package live

import (
	"context"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/output/recording"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Feed stands before a model. It is safe for concurrent use.
type Feed struct {
	// OnFrame and OnAlert must be set before the first snapshot, and must not block.
	OnFrame []func(recording.Frame)
	OnAlert func(snapshot.Event)

	model *model.Model

	mu       sync.Mutex
	timeline *timeline.Timeline
	camera   recording.FrameSampler
	story    *timeline.EventLog
	// next is when the latest snapshot stops being the freshest there can be.
	next time.Time

	remarks chan string
}

// New returns a feed that has taken no snapshot.
func New(m *model.Model, alerts timeline.Alerts) *Feed {
	return &Feed{model: m, timeline: timeline.New(alerts), story: &timeline.EventLog{}, remarks: make(chan string, 16)}
}

// Run goes on until ctx ends, even if nobody else asks for a snapshot.
func (f *Feed) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(f.NextSnapshot(time.Now()))):
			if stopped := f.model.Beat(time.Now()); stopped > 0 {
				f.AddWarning("keyheat was stopped for " + units.Duration(stopped) + ", and saw nothing of that time.")
			}
			f.Snapshot(time.Now(), snapshot.Live)
		}
	}
}

// Start is the model's.
func (f *Feed) Start() time.Time { return f.model.Start() }

// NextSnapshot is the model's.
func (f *Feed) NextSnapshot(now time.Time) time.Time { return f.model.NextSnapshot(now) }

// Snapshot gives everyone who asks for the live window within one tick the same.
func (f *Feed) Snapshot(now time.Time, window snapshot.Window) *snapshot.Snapshot {
	if window != snapshot.Live {
		return f.model.Snapshot(now, window)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// An input's time stands still at its end.
	if now.Before(f.next) && (f.story.Last.Input == nil || f.story.Last.Input.Ended == f.model.InputEnded()) {
		return f.story.Last
	}
	s := f.model.Snapshot(now, window)
	s.Events = f.timeline.Observe(s)
	for range len(f.remarks) {
		s.Events = append(s.Events, snapshot.Event{Time: s.Time, State: snapshot.Noted, Name: snapshot.InternalEvent, Severity: snapshot.Warning, Text: <-f.remarks})
	}
	f.story, f.next = f.story.With(s), f.NextSnapshot(now)
	for _, event := range s.Events {
		if event.IsAlert() && f.OnAlert != nil {
			f.OnAlert(event)
		}
	}
	if len(f.OnFrame) > 0 {
		if frame, taken := f.camera.Take(s); taken {
			for _, keep := range f.OnFrame {
				keep(frame)
			}
		}
	}
	return s
}

// Disconnect returns once OnFrame and OnAlert are called no more.
func (f *Feed) Disconnect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.OnFrame, f.OnAlert = nil, nil
}

// AddWarning puts a trouble of keyheat's own among the events.
func (f *Feed) AddWarning(text string) {
	select {
	case f.remarks <- escape.Text(text):
	default:
	}
}

// EventLog is that of all snapshots so far.
func (f *Feed) EventLog() *timeline.EventLog {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.story
}
