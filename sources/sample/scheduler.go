package sample

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/nodesource"
)

const (
	// Sampling holds off while one burst might stall the server for as long as
	// the budget allows in this time: 100 ms by default.
	stallHorizon = 10 * time.Second
	// A request that costs largeLineCost to mirror cuts sampling to cautiousShare for a minute.
	largeLineCost = 20 * time.Millisecond
	cautiousShare = 0.25

	// With less room than tightHeadroom under maxmemory, a long burst's backlog could evict a key.
	tightHeadroom = 2 << 20
	tightBurst    = 2 * time.Millisecond
)

// Scheduler makes all the decisions about one node's bursts: whether, when and for how long.
// It does no I/O, and is given the time and its random numbers, so a simulation can drive it.
type Scheduler struct {
	budget *link.Budget
	load   nodesource.Load
	pacer  pacer
	sizes  requestSizes
	upkeep upkeep

	// hold says why no burst may be taken, if none may.
	hold          string
	cautiousUntil time.Time
	// lastSighting is when a burst last showed a key, and emptyBursts counts those since.
	lastSighting time.Time
	emptyBursts  int
}

// Outcome is what a burst turned out to be.
type Outcome struct {
	Began, Ended time.Time
	// Mirroring is what its lines cost the server, and CostliestLine is the most that one of them did.
	Mirroring, CostliestLine time.Duration
	// Overhead is what starting and ending it cost. That has been charged already.
	Overhead time.Duration
	// Failed is set if it ended in an error, and SawKeys if it showed any key.
	Failed, SawKeys bool
}

// NewScheduler returns a scheduler that waits for Observe.
func NewScheduler(budget *link.Budget, random *rand.Rand) *Scheduler {
	return &Scheduler{budget: budget, pacer: pacer{random: random}}
}

// Observe takes each poll of the node.
func (s *Scheduler) Observe(load nodesource.Load, now time.Time) {
	prices := pricesOf(load.Server)
	s.load = load
	s.upkeep.observe(s.budget, now)
	s.pacer.observe(prices.ofTraffic(load.CommandsPerSec, load.InputPerSec), load.OpsPerSec, load.Latency)

	size := s.sizes.observe(load)
	stall := time.Duration(size) * prices.escapedByte
	if stall >= 2*largeLineCost {
		s.beCautious(now.Add(stallHorizon))
	}
	s.hold = ""
	if stall.Seconds() > s.budget.Limit()*stallHorizon.Seconds() {
		s.hold = fmt.Sprintf(
			"mirroring %s of requests could stall it for %s, which --budget does not allow",
			units.Bytes(size),
			units.Duration(stall),
		)
	}
}

func (s *Scheduler) beCautious(until time.Time) {
	if until.After(s.cautiousUntil) {
		s.cautiousUntil = until
	}
}

// Problem says why the node goes without bursts, or returns "" if it does not.
func (s *Scheduler) Problem(now time.Time) string {
	if s.hold != "" {
		return s.hold
	}
	// Through a shorter pause, the last bursts still stand.
	if pause := s.budget.Pause(now); pause > 0 && now.Sub(s.pacer.last) > 15*time.Second {
		return "sampling pauses for " + units.Duration(pause) + " to repay an overrun"
	}
	return ""
}

// Idle reports whether the node has nothing to sample.
func (s *Scheduler) Idle() bool { return s.pacer.idle() }

// Next plans the next burst. ok is false if there must be none, as things stand.
func (s *Scheduler) Next(now time.Time) (plan Plan, ok bool) {
	// Traffic in clumps can elude the rare bursts of a low-priority node for a long time.
	const searchAfter, searchBursts = 3 * time.Second, 20
	allowance := s.budget.Allowance(now)
	if s.hold != "" || allowance == 0 {
		return Plan{}, false
	}
	priority, longest := s.load.Priority, longestBurst
	if now.Sub(s.lastSighting) > searchAfter && s.emptyBursts < searchBursts {
		priority = 1
	}
	if now.Before(s.cautiousUntil) {
		priority *= cautiousShare
	}
	if headroom, limited := s.load.Server.Headroom(); limited && headroom < tightHeadroom {
		longest = tightBurst
	}
	return s.pacer.next(s.upkeep.leftForBursts(allowance), priority, longest), true
}

// Record charges a burst, and learns from it.
func (s *Scheduler) Record(plan Plan, outcome Outcome) {
	s.pacer.record(outcome.Began, plan.Length, outcome.Mirroring, outcome.Overhead)
	s.budget.Charge(outcome.Mirroring, outcome.Ended)
	s.upkeep.accounted += outcome.Overhead + outcome.Mirroring
	if min(outcome.CostliestLine, outcome.Mirroring) >= largeLineCost {
		s.beCautious(outcome.Ended.Add(time.Minute))
	}
	switch {
	case outcome.SawKeys:
		s.lastSighting = outcome.Ended
		s.emptyBursts = 0
	case !outcome.Failed:
		s.emptyBursts++
	}
}

// requestSizes guesses the largest request from what INFO shows.
type requestSizes struct {
	// received is the input between each of the last few polls.
	received [12]float64
	next     int
}

// observe returns the most bytes that the shortest burst might mirror.
func (r *requestSizes) observe(load nodesource.Load) float64 {
	r.received[r.next%len(r.received)] = load.InputSincePoll
	r.next++
	// A query buffer can stay large long after its request, so it counts only
	// if as many bytes came in lately.
	largest := min(float64(load.Server.LargestInput), slices.Max(r.received[:]))
	mean := load.InputPerSec / max(load.CommandsPerSec, 1)
	return max(largest, min(mean, load.InputSincePoll), load.InputPerSec*shortestBurst.Seconds())
}

// upkeep measures the share of a core that goes on all but bursts, such as polls and probes.
// If bursts did not leave room for it, the budget would always be in debt.
type upkeep struct {
	share float64
	// accounted is the part of the budget's spending that has been measured already, or was on bursts.
	accounted time.Duration
	observed  time.Time
}

func (u *upkeep) observe(budget *link.Budget, now time.Time) {
	const usual, memory = 0.2, 0.75
	if u.observed.IsZero() {
		u.share = usual * budget.Limit()
	} else {
		latest := (budget.Spent() - u.accounted).Seconds() / now.Sub(u.observed).Seconds()
		u.share = memory*u.share + (1-memory)*latest
	}
	u.accounted = budget.Spent()
	u.observed = now
}

func (u *upkeep) leftForBursts(allowance float64) float64 { return max(allowance-u.share, allowance/4) }
