// Package simulation runs the real budget, scheduler, model and diagnosis against a simulated
// server, on a virtual clock. That gives statistics over thousands of runs in seconds.
package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/testkit/workload"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/nodesource"
	"github.com/keyheat/keyheat/sources/sample"
)

const addr = "10.0.0.1:6379"

// This is what a link charges for keyheat's own commands.
const (
	connectCost, pollCost, burstOverhead = 3 * time.Millisecond, 300 * time.Microsecond, 120 * time.Microsecond
	roundTripCost, commandCost           = 50 * time.Microsecond, 4 * time.Microsecond
	// The meter's calibrated prices still err on the high side, by this factor.
	overcharge = 1.3
)

var start = time.Unix(1_700_000_000, 0)

// watcher does what a node's goroutine and the live feed do, in the same order.
type watcher struct {
	server    *server
	model     *model.Model
	budget    *link.Budget
	scheduler *sample.Scheduler
	random    *rand.Rand

	probes, sizeProbes link.Throttle
	now, nextAdvance   time.Time
	reportedCost       time.Duration

	// live holds every live snapshot, and spent the budget's total at each regular poll.
	live  []*snapshot.Snapshot
	spent []time.Duration
	// keep, if set, chooses the live snapshots to hold, for a run that is too long to hold them all.
	keep func(*snapshot.Snapshot) bool
}

func newWatcher(w workload.Workload, length time.Duration, seed uint64) *watcher {
	random := rand.New(rand.NewPCG(seed, 0))
	budget := link.NewBudget(0.01, start)
	// The ticks are shifted, so that a change in the traffic falls anywhere between two of them.
	firstTick := start.Add(-scale(clock.Tick, random.Float64()))
	m := model.New(model.Config{Thresholds: diagnosis.DefaultThresholds(), Budget: 0.01, Start: firstTick})
	m.SetMembers("", []model.Member{{Addr: addr}}, nil, start)
	return &watcher{
		server: newServer(w, length, random), model: m, budget: budget, scheduler: sample.NewScheduler(budget, random), random: random,
		now: start, nextAdvance: m.Schedule().NextSnapshot(start),
	}
}

// run watches for that long, and returns the report on the whole time.
func (w *watcher) run(length time.Duration) *snapshot.Snapshot {
	w.budget.Charge(connectCost, w.now)
	for w.now.Sub(start) < length {
		focus := w.model.Focus(addr, w.now)
		w.poll(focus, false)
		w.spent = append(w.spent, w.budget.Spent())
		w.probe(focus)
		nextPoll := w.model.Schedule().NextTick(w.now)
		w.sample(focus, nextPoll)
		w.waitUntil(nextPoll)
	}
	return w.model.Snapshot(w.now, snapshot.Whole)
}

func (w *watcher) waitUntil(when time.Time) {
	for !w.nextAdvance.After(when) {
		w.advance(w.nextAdvance)
		w.nextAdvance = w.nextAdvance.Add(clock.Tick)
	}
	if when.After(w.now) {
		w.now = when
	}
}

func (w *watcher) advance(at time.Time) {
	if s := w.model.Advance(at); w.keep == nil || w.keep(s) {
		w.live = append(w.live, s)
	}
}

func (w *watcher) poll(focus model.Focus, early bool) {
	w.budget.Charge(pollCost, w.now)
	poll := model.Poll{Time: w.now, Interval: clock.Tick, Role: snapshot.Primary, Probes: true, Early: early, MaxClients: 10_000}
	load := nodesource.Load{Server: &info.Info{}, Priority: 1, Latency: 100 * time.Microsecond, Focus: focus}
	if w.now.After(start) {
		poll.Usage, poll.Commands = w.server.usage(w.now.Sub(start))
		poll.Usage.Cost = (w.budget.Spent() - w.reportedCost).Seconds()
		w.reportedCost = w.budget.Spent()
		load.OpsPerSec = poll.Usage.Ops / poll.Usage.Seconds
		load.InputPerSec = poll.Usage.NetIn / poll.Usage.Seconds
		load.InputSincePoll = poll.Usage.NetIn
	} else {
		// A first poll has only the server's own recent rates.
		for _, st := range w.server.streams {
			if st.RunsAt(0) {
				load.OpsPerSec += st.Rate
				load.InputPerSec += st.Rate * float64(framing+st.requestBytes(0))
			}
		}
	}
	load.CommandsPerSec = load.OpsPerSec
	if focus.HasHeat {
		w.budget.NoteNews(w.now)
	}
	w.scheduler.Observe(load, w.now)
	poll.Blind = w.scheduler.Problem(w.now)
	if poll.Blind == "" {
		poll.Sources = []snapshot.Source{snapshot.Sample}
	}
	w.model.AddPoll(addr, poll)
	select {
	case <-w.model.Urgent():
		w.advance(w.now)
	default:
	}
}

func (w *watcher) probe(focus model.Focus) {
	keys := focus.UrgentKeys
	if w.probes.Due(w.budget, w.now) {
		keys = slices.Concat(keys, focus.OtherKeys)
	}
	if len(keys) > 0 {
		w.probes.Run(w.budget, w.now, 0.1, 0, func() { w.probeNow(keys[:min(len(keys), 16)]...) })
	}
	if len(focus.BigKeyCandidates) > 0 && w.sizeProbes.Due(w.budget, w.now) {
		w.sizeProbes.Run(w.budget, w.now, 0.3, 0, func() {
			w.budget.Charge(roundTripCost+time.Duration(len(focus.BigKeyCandidates))*commandCost, w.now)
			for _, key := range focus.BigKeyCandidates {
				w.model.AddKeySize(key, w.server.probe(key, w.now).Memory, w.now)
			}
		})
	}
}

func (w *watcher) probeNow(keys ...snapshot.Key) {
	w.budget.Charge(2*roundTripCost+4*time.Duration(len(keys))*commandCost, w.now)
	for _, key := range keys {
		w.model.AddKeyInfo(key, w.server.probe(key, w.now))
	}
}

func (w *watcher) sample(focus model.Focus, nextPoll time.Time) {
	for w.now.Before(nextPoll) {
		if key := w.scheduler.EarlyPoll(); key != nil {
			key.Node = addr
			w.probeNow(*key)
			w.poll(focus, true)
		}
		plan, ok := w.scheduler.Next(w.now)
		if !ok || w.scheduler.Idle() || plan.Due.After(nextPoll) {
			return
		}
		w.waitUntil(plan.Due)
		// WAIT ends up to a millisecond late.
		began, length := w.now, plan.Length+scale(time.Millisecond, w.random.Float64())
		batch, cost := w.server.mirror(began.Sub(start), length)
		w.waitUntil(began.Add(length + time.Millisecond))
		charged := min(scale(cost, overcharge), w.now.Sub(began))
		w.budget.Charge(burstOverhead, w.now)
		sample.Weigh(batch, plan, length, charged)
		w.scheduler.Record(plan, sample.Outcome{Began: began, Ended: w.now, Mirroring: charged, Overhead: burstOverhead, Batch: batch})
		w.model.AddBatch(addr, batch)
	}
}
