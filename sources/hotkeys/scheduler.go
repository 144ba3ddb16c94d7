package hotkeys

import (
	"math/rand/v2"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/nodesource"
)

// This is what a collection costs a server. docs/internals/figures.md has the measurements.
const (
	commandPrice = 100 * time.Nanosecond
	sampledPrice = 450 * time.Nanosecond
	startPrice   = 200 * time.Microsecond
	getPrice     = 150 * time.Microsecond
)

const (
	shortestCollection, longestCollection = 2 * time.Millisecond, 180 * time.Millisecond
	// Beside a sample, HOTKEYS only adds bytes and CPU. Alone, it must find the keys, and gets more of the budget.
	coveredInterval, coveredShare = 2 * time.Second, 0.15
	aloneInterval, aloneShare     = 2 * clock.Tick, 0.65
)

// scheduler decides when to collect, and for how long. It does no I/O, and is given the time.
type scheduler struct {
	budget *link.Budget
	random *rand.Rand
	load   nodesource.Load
	next   time.Time
	// spentBefore is the budget's total when the latest attempt began.
	attemptBegan time.Time
	spentBefore  time.Duration
}

func (s *scheduler) observe(load nodesource.Load, now time.Time) {
	// When the sample has just stopped, a collection takes its place at once, unless the last one is still being paid for.
	if s.load.Covered && !load.Covered && s.next.Sub(now) < 2*coveredInterval {
		s.next = time.Time{}
	}
	s.load = load
}

// costPerSecond is the seconds of CPU that each second of a collection takes.
func (s *scheduler) costPerSecond() float64 {
	return s.load.CommandsPerSec * (commandPrice + sampledPrice/ownSampleRatio).Seconds()
}

// pace returns the usual time between collections, and the share of a core that they may take.
func (s *scheduler) pace(now time.Time) (interval time.Duration, allowance float64) {
	interval, share := aloneInterval, aloneShare
	if s.load.Covered {
		interval, share = coveredInterval, coveredShare
	}
	return time.Duration(float64(interval) / s.load.Priority), share * s.load.Priority * s.budget.Allowance(now)
}

// plan fits a collection in before the next poll, if one is due.
func (s *scheduler) plan(now, nextPoll time.Time) (start time.Time, length time.Duration, due bool) {
	const fixedCost, margin = time.Millisecond, 10 * time.Millisecond
	interval, allowance := s.pace(now)
	if now.Before(s.next) || allowance == 0 {
		return now, 0, false
	}
	affordableSeconds := min((allowance*interval.Seconds()-fixedCost.Seconds())/max(s.costPerSecond(), 1e-9), 1)
	available := max(nextPoll.Sub(now)-4*s.load.Latency-margin, shortestCollection)
	length = max(min(time.Duration(affordableSeconds*float64(time.Second)), longestCollection, available), shortestCollection)
	// An uneven start keeps periodic traffic from always, or never, meeting a collection.
	return now.Add(s.upTo(available - length)), length, true
}

func (s *scheduler) noteAttempt(now time.Time) {
	s.attemptBegan = now
	s.spentBefore = s.budget.Spent()
}

// retrySoon makes the present attempt not count against the next.
func (s *scheduler) retrySoon() { s.attemptBegan = time.Time{} }

// finishAttempt puts the next attempt off for the usual time, or for as long as this one's cost demands.
func (s *scheduler) finishAttempt(now time.Time) {
	const longestSeconds = 10
	interval, allowance := s.pace(now)
	cost := (s.budget.Spent() - s.spentBefore).Seconds()
	repayment := time.Duration(min(cost/max(allowance, 1e-9), longestSeconds) * float64(time.Second))
	if s.load.Covered {
		// Its four round trips must leave most of a slow link to the bursts.
		interval = max(interval, 40*s.load.Latency)
	}
	s.next = s.attemptBegan.Add(max(interval, repayment) - clock.Tick + s.upTo(clock.Tick/2))
}

func (s *scheduler) upTo(longest time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(longest) + 1))
}
