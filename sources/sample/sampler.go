// Package sample sees a node's keys through MONITOR bursts of a few
// milliseconds, which the server itself ends, within a budget of its CPU.
package sample

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	retryFailed = time.Second
	// retryUnsafe is how often a node that lacks guards is tried for them again.
	retryUnsafe = time.Minute
)

// Options are the user's choices.
type Options struct {
	// Unguarded samples even where a frozen keyheat would leave MONITOR running.
	Unguarded bool
}

// Load is a node's traffic as its latest poll shows it.
type Load struct {
	Server  *info.Info
	Latency time.Duration
	// CommandsPerSec counts all that a burst would mirror; OpsPerSec, clients' only.
	CommandsPerSec, OpsPerSec   float64
	InputPerSec, InputSincePoll float64
	// Attention, from 0 to 1, is how much of its budget the node deserves.
	Attention float64
}

// Sampler takes one node's bursts. It belongs to the link's goroutine.
type Sampler struct {
	link    *link.Link
	options Options
	load    Load
	pacer   pacer
	sizes   requestSizes
	feed    feed
	upkeep  upkeep

	session      *session
	guards       *guards // nil until the node has been tried
	backlogLimit int64

	worked    bool
	hold      string
	failure   string
	retry     time.Time
	waryUntil time.Time
	// sighted is when a burst last showed a client's command, and emptyBursts how many have come since.
	sighted     time.Time
	emptyBursts int
}

// New returns a sampler that waits for Observe.
func New(l *link.Link, options Options) *Sampler {
	return &Sampler{link: l, options: options, feed: feed{commands: &l.Commands, db: l.Target.DB}}
}

// Close drops the connection, and what was learnt about the node's guards.
// The next burst starts afresh.
func (s *Sampler) Close() {
	s.closeSession()
	s.guards, s.retry, s.worked = nil, time.Time{}, false
}

func (s *Sampler) closeSession() {
	if s.session != nil {
		s.session.close()
		s.session = nil
	}
}

// Observe takes each poll of the node.
func (s *Sampler) Observe(load Load, now time.Time) {
	if old := s.load.Server; old != nil && old.IsReplica != load.Server.IsReplica {
		s.Close()
	}
	s.load = load
	s.upkeep.observe(s.link.Budget, now)
	s.hold = s.checkRequests(load, now)
	s.pacer.observe(pricesOf(load.Server).ofTraffic(load.CommandsPerSec, load.InputPerSec), load.OpsPerSec, load.Latency)
}

// Status says why the node's traffic cannot be seen, if it cannot.
func (s *Sampler) Status(now time.Time) (blind string) {
	if limit, denied := s.link.Denied(MonitorFeature); denied {
		return "MONITOR is refused; " + limit.Fix
	}
	for _, reason := range []string{s.unsafe(), s.hold, s.failure} {
		if reason != "" {
			return reason
		}
	}
	// Through a shorter pause, the last bursts still stand.
	if pause := s.link.Budget.Pause(now); pause > 0 && now.Sub(s.pacer.last) > 15*time.Second {
		return "sampling pauses for " + units.Duration(pause) + " to repay an overrun"
	}
	return ""
}

// Due returns when Burst should next be called, if at all as things stand.
func (s *Sampler) Due(now time.Time) (due time.Time, wanted bool) {
	// Even an idle node is tried once, to learn whether it can be sampled.
	idle := s.pacer.idle() && s.guards != nil && s.unsafe() == ""
	if idle || s.hold != "" || !s.link.Allowed(MonitorFeature) || s.link.Budget.Allowance(now) == 0 {
		return due, false
	}
	if due = s.plan(now).due; due.Before(s.retry) {
		due = s.retry
	}
	return due, true
}

func (s *Sampler) plan(now time.Time) plan {
	attention, longest := s.load.Attention, longestBurst
	// Traffic in clumps can elude the rare bursts of a large cluster for a long time.
	const patience, tries = 3 * time.Second, 20
	if now.Sub(s.sighted) > patience && s.emptyBursts < tries {
		attention = 1
	}
	if now.Before(s.waryUntil) {
		attention *= waryAttention
	}
	if headroom, limited := s.load.Server.Headroom(); limited && headroom < tightHeadroom {
		longest = tightBurst
	}
	return s.pacer.next(s.upkeep.leaves(s.link.Budget.Allowance(now)), attention, longest)
}

// Burst takes one burst. The batch is nil if it yielded none, and otherwise is
// valid until the next call.
func (s *Sampler) Burst(ctx context.Context) *model.Batch {
	next, spent, reconnects := s.plan(time.Now()), s.link.Budget.Spent(), s.guards != nil
	if !s.prepare(ctx) {
		return nil
	}
	if !reconnects {
		// The cost of finding the guards will not recur.
		spent = s.link.Budget.Spent()
	}

	began := time.Now()
	s.feed.begin(s.load.Server, s.session.timed)
	err := s.session.burst(next.length, s.feed.add)
	now := time.Now()

	// Mirroring cannot have taken longer than the burst did. A burst that the
	// server cut off, as it does at the buffer limit, may have taken all of it.
	mirroring := min(s.feed.cost, now.Sub(began))
	if _, refused := target.Refusal(err); err != nil && !refused && !errors.Is(err, os.ErrDeadlineExceeded) {
		mirroring = now.Sub(began)
	}
	s.pacer.record(began, next.length, mirroring, s.link.Budget.Spent()-spent)
	s.link.Budget.Charge(mirroring, now)
	s.upkeep.accounted += s.link.Budget.Spent() - spent
	if min(s.feed.worstLine, mirroring) >= largeLineCost {
		s.beWary(now.Add(waryFor))
	}
	if err != nil {
		s.fail(err)
		return nil
	}
	s.failure, s.worked = "", true
	if !s.session.reset {
		s.closeSession()
	}
	s.link.LearnCommands(ctx)
	if s.feed.incomplete {
		return nil
	}
	if s.emptyBursts++; len(s.feed.batch.Accesses) > 0 {
		s.sighted, s.emptyBursts = now, 0
	}
	s.feed.batch.Weight = next.weight
	return &s.feed.batch
}

// prepare reports whether there is a session in which a burst is safe.
func (s *Sampler) prepare(ctx context.Context) bool {
	if s.unsafe() != "" {
		// Permissions may have changed since.
		s.Close()
	}
	if s.session == nil {
		session, err := openSession(ctx, s.link, s.load.Server.IsReplica, s.guards)
		if err != nil {
			s.fail(err)
			return false
		}
		if s.guards == nil && !session.timed && session.subscribed {
			s.backlogLimit = s.askBacklogLimit(ctx)
		}
		s.session, s.guards = session, &session.guards
	}
	if s.unsafe() != "" {
		s.closeSession()
		s.retry = time.Now().Add(retryUnsafe)
		return false
	}
	return true
}

func (s *Sampler) fail(err error) {
	// A session that worked until now may just have timed out while the node was idle.
	excused := s.worked
	s.Close()
	if !excused {
		s.failure = "the sampling connection failed; " + s.link.Target.ExplainLoss(s.link.Addr, err).Text
		s.retry = time.Now().Add(retryFailed)
	}
}
