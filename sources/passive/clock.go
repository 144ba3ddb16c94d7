package passive

import (
	"context"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	tick, second = int64(clock.Tick), int64(time.Second)
	// longestSilence is how long an input may hold its records back. After that, there has been no traffic.
	longestSilence = 15 * time.Second
)

// inputClock is the input's own time, in Unix nanoseconds.
type inputClock struct {
	// The open slice runs from start, and has a record at latest. The next tick is at boundary.
	origin, start, latest, boundary int64
	// shift is added to each record's time.
	shift int64
	// strays counts the latest records, if they are all far from the clock, and steady those before that were not.
	strays, steady int
	// late counts the records that came seconds after their time, and setBack the times that the clock has gone back.
	late, setBack int64
	// fine is set once a time has had a fraction of a second.
	fine bool

	slices, commandsBefore int64
	sealedAt               time.Time
	// silence is how long a growing input has had no record.
	growing bool
	silence time.Duration
}

func (l *Aggregator) begin(at int64) { l.origin, l.start, l.latest, l.boundary = at, at, at, at+tick }

// beginLive falls in with the ticks on which the nodes are polled.
func (l *Aggregator) beginLive() {
	l.begin(l.model.NextTick(time.Now()).UnixNano() - tick)
	l.growing = true
}

func (l *Aggregator) tickBefore(at int64) int64 { return at - (at-l.origin)%tick }

func (l *Aggregator) reach(at int64) {
	if l.model == nil {
		l.begin(at)
		l.model = l.options.Open(time.Unix(0, at))
	}
	l.fine = l.fine || at%second != 0
	if at = l.believe(at + l.shift); at < l.start-2*second {
		l.late++
	}
	if at >= l.boundary && !l.input.Offline {
		if ahead := at - time.Now().UnixNano(); ahead > second {
			l.shift, at = l.shift-ahead, at-ahead
		}
	}
	if at >= l.boundary {
		l.cross(at)
	}
	l.latest = max(l.latest, at)
}

// believe returns the time at which to count a record. One that is far from the clock
// counts as of the present, until so many have followed it that the clock must have jumped.
func (l *Aggregator) believe(at int64) int64 {
	const far, enough = 2 * int64(longestSilence), 100
	present := max(l.latest, l.start)
	back, ahead := at < l.start-far, at > present+far && l.input.Offline && l.steady >= enough
	if !l.input.Offline && back {
		present = time.Now().UnixNano()
	}
	switch l.strays++; {
	case !back && !ahead:
		l.strays, l.steady = 0, l.steady+1
	case back && l.strays >= enough:
		// Another file, or another time zone, must not pile its records up in one slice.
		l.shift, l.strays, l.setBack, at = l.shift+present-at, 0, l.setBack+1, present
	case back || l.strays < 2:
		at = present
	default:
		l.strays, l.steady = 0, 0
	}
	return at
}

// state is the input's, with what the clock has against it.
func (l *Aggregator) state() snapshot.Input {
	in := l.input
	if in.Problem == "" && in.Offline && (l.setBack > 0 || l.late > in.Commands/10) {
		in.Problem = "its times go backwards, so its counts are right but its rates may not be: sort it by time"
	}
	return in
}

// cross seals what lies before a later tick. Where a long file has few records, it lets a slice grow instead.
func (l *Aggregator) cross(at int64) {
	const (
		fineSlices, enoughCommands = 1200, 1000
		longestSlice               = 5 * second
	)
	end := l.tickBefore(at)
	switch l.boundary = end + tick; {
	case at-l.latest > second:
		l.seal(min(l.afterLatest(), end))
		l.seal(end)
	case l.slices < fineSlices || l.input.Commands-l.commandsBefore >= enoughCommands || end-l.start >= longestSlice || time.Since(l.sealedAt) >= clock.Tick/2:
		l.seal(end)
	}
}

// afterLatest is the end of the tick, or the whole second, that the latest record stands for.
func (l *Aggregator) afterLatest() int64 {
	if !l.fine {
		return l.latest + second
	}
	return l.tickBefore(l.latest) + tick
}

func (l *Aggregator) seal(end int64) {
	if end <= l.start || l.closed {
		return
	}
	l.flush()
	until, totals := time.Unix(0, end), map[string]model.Poll{}
	for addr, n := range l.nodes {
		if totals[addr] = n.total(l.input.Source); n.listed {
			l.model.AddPoll(addr, model.Poll{Time: until, Interval: 2 * longestSilence, Indirect: true})
		}
	}
	l.model.ClosePassiveBucket(time.Unix(0, l.start), until, func(addr string) model.Poll { return totals[addr] })
	l.start, l.slices, l.commandsBefore, l.sealedAt = end, l.slices+1, l.input.Commands, time.Now()
	l.publish()
}

func (l *Aggregator) publish() {
	if l.model.SetInput(l.state()); l.options.BucketClosed != nil && !l.closed {
		l.closed = !l.options.BucketClosed(time.Unix(0, l.start))
	}
}

// Advance says that there will be no record from before that time.
func (l *Aggregator) Advance(to time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fine = true; to.UnixNano()+l.shift >= l.boundary {
		l.cross(to.UnixNano() + l.shift)
	}
}

// End seals all that has been read. Resume takes it back.
func (l *Aggregator) End() {
	l.mu.Lock()
	defer l.mu.Unlock()
	ended := l.input.Ended
	switch l.input.Ended, l.growing, l.silence = true, false, 0; {
	case l.model == nil:
	case l.input.Commands == l.commandsBefore && ended:
		l.model.SetInput(l.state())
	case l.input.Commands == l.commandsBefore:
		l.publish()
	case !l.fine || l.latest == l.origin:
		l.seal(max(l.latest+second, l.start+1))
	default:
		l.seal(max(l.latest, l.start+1))
	}
}

// Close is End for good.
func (l *Aggregator) Close() {
	l.End()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// Resume says that records are being written as they are read, so that silence takes time.
func (l *Aggregator) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.input.Ended, l.growing = false, true
}

// Now is the input's present. It stands still at the end of a file.
func (l *Aggregator) Now() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Unix(0, max(l.start, l.latest+int64(l.silence)))
}

// KeepTime seals the last records of an input that has fallen silent, and later the silence too. It runs until ctx ends.
func (l *Aggregator) KeepTime(ctx context.Context) {
	ticker := time.NewTicker(clock.Tick)
	defer ticker.Stop()
	for commands := int64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			commands = l.noteSilence(commands)
		}
	}
}

func (l *Aggregator) noteSilence(before int64) (commands int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silence += clock.Tick; l.input.Commands != before || !l.growing || l.model == nil {
		l.silence = 0
	}
	switch {
	case l.silence >= longestSilence:
		l.seal(l.tickBefore(l.latest + int64(l.silence-longestSilence+time.Second+clock.Tick)))
	case l.silence > time.Second && l.input.Commands > l.commandsBefore:
		l.seal(max(l.afterLatest(), l.start+tick))
	case l.silence > 0:
		l.model.SetInput(l.state())
	}
	return l.input.Commands
}
