package live

import (
	"context"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
)

const (
	// maxEarlyPerSecond limits the snapshots that are published between ticks.
	maxEarlyPerSecond = 4
	// earlyRest follows each early advance, so that many nodes with early polls cannot keep the model busy.
	earlyRest = 25 * time.Millisecond
	// tickMargin keeps early advances this far from a tick's. Snapshots and their events are told apart by their times, in milliseconds.
	tickMargin = 5 * time.Millisecond
)

// earlyLimit decides how soon the model may next be advanced ahead of a tick.
type earlyLimit struct {
	restUntil time.Time
	// published holds the times of the latest early snapshots, oldest first.
	published [maxEarlyPerSecond]time.Time
}

func (l *earlyLimit) next() time.Time {
	if free := l.published[0].Add(time.Second); free.After(l.restUntil) {
		return free
	}
	return l.restUntil
}

func (l *earlyLimit) record(now time.Time, published bool) {
	l.restUntil = now.Add(earlyRest)
	if published {
		copy(l.published[:], l.published[1:])
		l.published[maxEarlyPerSecond-1] = now
	}
}

// Subscribe returns a channel that receives when a live snapshot has been published ahead of its tick, because the findings changed.
// A reader that is busy just then finds the signal waiting. The subscription lasts as long as the feed.
func (f *Feed) Subscribe() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	early := make(chan struct{}, 1)
	f.readers = append(f.readers, early)
	return early
}

// advanceEarlyUntil advances the model whenever it has urgent news, until the tick is near or ctx ends.
// News that the limit holds back for that long is left to the tick.
func (f *Feed) advanceEarlyUntil(ctx context.Context, tick time.Time, limit *earlyLimit) {
	ctx, cancel := context.WithDeadline(ctx, tick.Add(-tickMargin))
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.urgent:
		}
		if !clock.SleepUntil(ctx, limit.next()) {
			return
		}
		published := f.advanceEarly(time.Now())
		limit.record(time.Now(), published)
	}
}

// advanceEarly moves the model on between two ticks, and publishes the snapshot only if the findings have changed.
// The timeline never sees one that is not published, so its events come with the next that is.
func (f *Feed) advanceEarly(now time.Time) (published bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.eventLog.Last
	// On a busy machine the tick may have come meanwhile, and a reader may have taken its snapshot.
	if last == nil || now.Sub(last.Time) < time.Millisecond || f.nextAdvance.Sub(now) < tickMargin {
		return false
	}
	s := f.model.Advance(now)
	if s.SameFindings(last) {
		return false
	}
	f.publish(s)
	for _, reader := range f.readers {
		select {
		case reader <- struct{}{}:
		default:
		}
	}
	return true
}
