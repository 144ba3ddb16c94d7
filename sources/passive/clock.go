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
	// longestSilence is how long an input may buffer its records. A longer silence is taken to mean no traffic.
	longestSilence = 15 * time.Second
)

// inputClock keeps time by the records of a capture or a log, which may be far from the wall clock.
// Its times are in Unix nanoseconds.
type inputClock struct {
	// origin is the time from which ticks are counted, and boundary is the next tick.
	origin, boundary int64
	// start is when the open bucket began, and latest is the time of the latest record.
	start, latest int64
	// shift is added to each record's time, to correct for a clock that has jumped or runs ahead.
	shift int64
	// strays counts the latest records in a row whose times are far from the clock.
	strays int
	// steady counts the records that agreed with the clock since it last jumped forward.
	steady int
	// late counts the records that came seconds after their time, and setBack the times that the clock has gone back.
	late, setBack int64
	// fine is set once a record's time has had a fraction of a second.
	fine bool

	// slices counts the closed buckets, and commandsBefore the commands in them.
	slices, commandsBefore int64
	// sealedAt is the wall-clock time at which the last bucket was closed.
	sealedAt time.Time
	// growing is set while records are read as they are written.
	growing bool
	// silence is how long a growing input has had no record.
	silence time.Duration
}

func (l *Aggregator) begin(at int64) { l.origin, l.start, l.latest, l.boundary = at, at, at, at+tick }

// beginLive aligns the clock with the ticks on which the nodes are polled.
func (l *Aggregator) beginLive() {
	l.begin(l.model.NextTick(time.Now()).UnixNano() - tick)
	l.growing = true
}

func (l *Aggregator) tickBefore(at int64) int64 { return at - (at-l.origin)%tick }

// reach moves the clock to a record's time, and closes the buckets that end before it.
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

// believe returns the time at which to count a record. An outlier, whose time is far from the clock, is counted
// at the present, until so many have come in a row that the input's clock must have jumped.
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
		// Shift the times from here on, or a second file or another time zone would pile up in one bucket.
		l.shift, l.strays, l.setBack, at = l.shift+present-at, 0, l.setBack+1, present
	case back || l.strays < 2:
		at = present
	default:
		l.strays, l.steady = 0, 0
	}
	return at
}

// state returns the input's status, with a warning if its times are out of order.
func (l *Aggregator) state() snapshot.Input {
	in := l.input
	if in.Problem == "" && in.Offline && (l.setBack > 0 || l.late > in.Commands/10) {
		in.Problem = "its times go backwards, so its counts are right but its rates may not be: sort it by time"
	}
	return in
}

// cross closes the buckets before the tick that contains at. Where a long file has few records, it lets the open
// bucket grow instead, so that reading stays fast.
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
	case l.slices < fineSlices, l.input.Commands-l.commandsBefore >= enoughCommands,
		end-l.start >= longestSlice, time.Since(l.sealedAt) >= clock.Tick/2:
		l.seal(end)
	}
}

// afterLatest returns the end of the latest record's tick, or of its second if the input's times are whole seconds.
func (l *Aggregator) afterLatest() int64 {
	if !l.fine {
		return l.latest + second
	}
	return l.tickBefore(l.latest) + tick
}

// seal closes the open bucket at end, and gives the model each node's totals for it.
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

// Advance tells the aggregator that no more records will come from before that time.
func (l *Aggregator) Advance(to time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fine = true; to.UnixNano()+l.shift >= l.boundary {
		l.cross(to.UnixNano() + l.shift)
	}
}

// End closes the open bucket, and marks the input as ended. Resume reopens it if the file grows.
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

// Close ends the input for good. Later commands are ignored.
func (l *Aggregator) Close() {
	l.End()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// Resume marks the input as growing: records are read as they are written, so time passes even while none comes.
func (l *Aggregator) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.input.Ended, l.growing = false, true
}

// Now returns the present by the input's clock. It stands still at the end of a file.
func (l *Aggregator) Now() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Unix(0, max(l.start, l.latest+int64(l.silence)))
}

// KeepTime closes buckets while a growing input is silent: first the one with its last records, and later empty ones.
// It runs until ctx ends.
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
