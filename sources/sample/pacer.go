package sample

import (
	"math/rand/v2"
	"time"
)

const (
	// WAIT counts in milliseconds, and ends up to one late.
	shortestBurst = time.Millisecond
	waitOverrun   = time.Millisecond / 2
	// longestBurst bounds the harm if a flood begins just as a burst does.
	longestBurst = 15 * time.Millisecond
	// burstsPerSecond is enough to judge one second by. More would spend the
	// budget on starting and ending them.
	burstsPerSecond = 10
)

// pacer chooses when to take bursts, and how long, so that they spend an allowance.
type pacer struct {
	// mirrorCost is the guess at the seconds of CPU it takes to mirror one second.
	mirrorCost float64
	// ops is the rate of clients' commands.
	ops float64
	// These are the recent bursts' costs, as they were guessed and as they turned out.
	guessed, actual float64
	// overhead is what a burst costs even if it mirrors nothing.
	overhead time.Duration
	// turnaround is the shortest period that the node's latency permits.
	turnaround time.Duration

	// last is when the latest burst began, and jitter multiplies the period after it.
	last   time.Time
	jitter float64
	random *rand.Rand
}

// Plan is the next burst.
type Plan struct {
	Due    time.Time
	Length time.Duration
	// Weight is how many commands each one in the burst stands for.
	Weight float64
}

// observe follows a rise in load at once, and a fall gradually.
func (p *pacer) observe(mirrorCost, ops float64, latency time.Duration) {
	p.mirrorCost = max(mirrorCost, 0.7*p.mirrorCost+0.3*mirrorCost)
	p.ops = max(ops, 0.9*p.ops+0.1*ops)
	p.turnaround = 2 * latency
}

// idle reports whether there is nothing to sample.
func (p *pacer) idle() bool { return p.ops < 0.5 }

// next plans a burst. priority, from 0 to 1, scales how often they come.
func (p *pacer) next(allowance, priority float64, longest time.Duration) Plan {
	// The guess knows nothing of flushes, escapes or how long the server's turns are.
	correction := 1.5
	if p.guessed > 0 {
		correction = min(max(p.actual/p.guessed, 0.25), 50)
	}
	mirrorCost := max(p.mirrorCost*correction, 1e-9)
	allowance *= priority

	// Choose the length for the wanted period, then fit the period to that length.
	wanted := max(1/(priority*min(max(p.ops/2, 1), burstsPerSecond)), p.turnaround.Seconds())
	overhead := p.overhead.Seconds()
	affordable := max(allowance*wanted-overhead, overhead) / mirrorCost
	length := max(seconds(min(affordable, longest.Seconds())).Truncate(time.Millisecond), shortestBurst)
	covered := (length + waitOverrun).Seconds()
	period := max((overhead+mirrorCost*covered)/allowance, p.turnaround.Seconds())
	if length == longest {
		period = max(period, wanted)
	}
	return Plan{
		Due:    p.last.Add(seconds(period * p.jitter)),
		Length: length,
		// Mirroring slows a saturated server, which then shows fewer commands than usual.
		Weight: period / covered * (1 + p.mirrorCost),
	}
}

// record learns from a burst that began at the given time.
func (p *pacer) record(began time.Time, length, mirroring, overhead time.Duration) {
	const memory = 0.85
	p.guessed = memory*p.guessed + p.mirrorCost*(length+waitOverrun).Seconds()
	p.actual = memory*p.actual + mirroring.Seconds()
	p.overhead = overhead
	// Uneven gaps keep periodic traffic from always, or never, meeting a burst.
	p.last = began
	p.jitter = 0.5 + p.random.Float64()
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
