package sources

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/topology"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/hotkeys"
	"github.com/keyheat/keyheat/sources/lfu"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/passive"
	"github.com/keyheat/keyheat/sources/sample"
	"github.com/keyheat/keyheat/sources/tap"
)

// fleet is what the nodes' goroutines share.
type fleet struct {
	target    *target.Target
	model     *model.Model
	options   Options
	roster    *topology.Topology
	attention attention
	leases    leases
	tap       *tap.Tap // nil if there is none
	input     input
	// places is nil unless a proxy's back ends are known.
	places    *passive.BackendMap
	unreached unreached
}

// nodeWatcher does one thing at a time on one node. So keyheat's own commands
// never fall into one of its bursts, and each poll knows exactly how many
// there have been.
type nodeWatcher struct {
	*fleet
	link     *link.Link
	stats    stats
	prober   prober
	rules    ruleReader
	logs     logReader
	names    nameReader
	slots    slotReader
	walker   *lfu.Walker
	claiming link.Pace
	inviter  *tap.Inviter // nil unless the tap is over Pub/Sub
	// These are nil if the user turned them off.
	sampler   *sample.Sampler
	collector *hotkeys.Collector
	// working lists the sources that see keys, as of the latest poll.
	working              []snapshot.Source
	polled, nextEvidence time.Time
	// pollEvery is longer than a tick only in a crowd of nodes, or under a very small budget.
	pollEvery time.Duration
}

func (f *fleet) newWatcher(addr string) *nodeWatcher {
	l := link.New(f.target, addr, f.options.Budget, f.input.own.to(addr))
	w := &nodeWatcher{
		fleet: f, link: l, stats: stats{link: l}, prober: prober{link: l, model: f.model, readsLFU: f.options.uses(snapshot.LFU)},
		rules: ruleReader{fleet: f, link: l, homes: map[homeID]*homeScan{}}, logs: logReader{link: l, model: f.model},
		names: nameReader{link: l}, slots: slotReader{link: l, model: f.model}, walker: f.options.Scanner.Walker(l), inviter: f.tap.Inviter(l),
	}
	if f.options.uses(snapshot.Sample) {
		w.sampler = sample.New(l, f.options.Sample)
	}
	if f.options.uses(snapshot.Hotkeys) {
		w.collector = hotkeys.New(l, f.model)
	}
	return w
}

func (w *nodeWatcher) pace(inCrowd bool) {
	// Polls take about a seventh of the default budget, and may take a third of any.
	const budgetForEveryTick = 0.004
	w.pollEvery = clock.Tick * time.Duration(math.Ceil(budgetForEveryTick/w.options.Budget))
	if w.prober.rest = 0; inCrowd {
		w.pollEvery, w.prober.rest = max(w.pollEvery, 2*clock.Tick), 2*time.Second
	}
}

func (w *nodeWatcher) close() {
	if w.sampler != nil {
		w.sampler.Close()
	}
	w.link.Close()
}

func (f *fleet) watchNode(ctx context.Context, addr string) {
	w := f.newWatcher(addr)
	defer w.close()
	defer context.AfterFunc(ctx, w.interrupt)()
	defer f.attention.forget(addr)
	defer f.input.own.forget(addr)
	for sleepUntil(ctx, w.round(ctx)) {
	}
}

// interrupt ends any command in flight, but leaves a moment to end a collection first.
func (w *nodeWatcher) interrupt() {
	const moment = 200 * time.Millisecond
	time.AfterFunc(moment, w.link.Close)
}

// round polls the node, then works until the next poll is due, and returns that time.
func (w *nodeWatcher) round(ctx context.Context) time.Time {
	began := time.Now()
	if err := w.poll(ctx); err != nil {
		if ctx.Err() == nil {
			w.noteFault(err)
		}
		w.walker.Miss()
		return w.model.NextTick(began.Add(retryFaulty - clock.Tick/2))
	}
	server := w.stats.last.server
	w.refreshCluster(ctx)
	w.rules.countListeners(ctx)
	w.rules.read(ctx, server)
	if w.inviter != nil {
		w.inviter.Work(ctx, !server.IsReplica)
	}
	w.claimKeys(ctx, server)
	w.prober.probe(ctx, server)
	w.prober.weigh(ctx, server)
	w.walker.Step(ctx, server)
	w.gatherEvidence(ctx, server)

	next := w.model.NextTick(began.Add(w.pollEvery - clock.Tick/2))
	w.collect(ctx, next)
	w.takeBursts(ctx, next)
	return next
}

func (w *nodeWatcher) noteFault(err error) {
	fault := w.target.ExplainLoss(w.link.Addr, err)
	if w.stats.last.server == nil {
		if fault = w.target.Explain(w.link.Addr, err); w.places != nil && w.unreached.note(w.link.Addr, fault.Text) {
			return
		}
	}
	w.model.AddFault(w.link.Addr, states[fault.Cause], fault.Text)
}

// gatherEvidence takes at most a tenth of the time, so that on a slow link it does not crowd the bursts out.
func (w *nodeWatcher) gatherEvidence(ctx context.Context, server *info.Info) {
	began := time.Now()
	if began.Before(w.nextEvidence) {
		return
	}
	w.logs.read(ctx, server)
	w.slots.read(ctx, server, len(w.working) == 0)
	if slices.Contains(w.working, snapshot.Sample) {
		w.names.read(ctx, server)
	}
	w.nextEvidence = began.Add(10 * time.Since(began))
}

// collect runs a HOTKEYS collection before the next poll, if one is due. No probe falls into it.
func (w *nodeWatcher) collect(ctx context.Context, next time.Time) {
	// A burst that began any later could hold the collection's end up.
	const burstTakes = 25 * time.Millisecond
	if w.collector == nil {
		return
	}
	start, length, due := w.collector.Plan(next)
	if !due {
		return
	}
	w.takeBursts(ctx, start)
	if sleepUntil(ctx, start) && w.collector.Begin(ctx) {
		end := time.Now().Add(length)
		if length > burstTakes+4*w.stats.last.latency {
			w.takeBursts(ctx, end.Add(-burstTakes))
		}
		sleepUntil(ctx, end)
		w.collector.End(context.WithoutCancel(ctx))
	}
}

// takeBursts takes one that was due by then even if that time has passed, as it always has on a slow link.
func (w *nodeWatcher) takeBursts(ctx context.Context, until time.Time) {
	for late := false; w.sampler != nil && !late; late = time.Now().After(until) {
		due, wanted := w.sampler.Due(time.Now())
		if !wanted || due.After(until) || !sleepUntil(ctx, due) {
			return
		}
		if batch := w.sampler.Burst(ctx); batch != nil {
			w.names.apply(batch)
			w.model.AddBatch(w.link.Addr, batch)
		}
	}
}

func (w *nodeWatcher) poll(ctx context.Context) error {
	session := w.link.Session
	reading, load, err := w.stats.poll(ctx)
	if w.model.StoppedSince(w.polled) {
		// That poll spans a time in which keyheat stood still, and may have timed out for it.
		w.stats.broken, w.polled = true, time.Now()
		reading, load, err = w.stats.poll(ctx)
	}
	if w.polled = time.Now(); err != nil {
		return err
	}
	if w.roster.ObserveInfo(w.link.Addr, load.Server, reading.Time); w.places != nil {
		w.unreached.note(w.link.Addr, "")
	}
	if w.sampler != nil && w.link.Session != session {
		// What broke one connection has broken the other.
		w.sampler.Close()
	}
	load.Attention, reading.LowPriority = w.attention.rank(w.link.Addr, load.OpsPerSec, w.link.CPU)
	w.pace(reading.LowPriority)
	reading.Degradations = w.link.Degradations()
	w.chooseSources(&reading, load)
	reading.Interval, reading.Throttled = w.pollEvery, w.link.Budget.Pause(time.Now()) > 0
	reading.Probes = !reading.Throttled && w.pollEvery == clock.Tick && w.link.Allowed(link.Type)
	w.model.AddPoll(w.link.Addr, reading)
	return nil
}

// chooseSources lets the sample lead where it works, and HOTKEYS where it does not.
func (w *nodeWatcher) chooseSources(reading *model.Poll, load sample.Load) {
	var reasons []string
	note := func(source snapshot.Source, trouble string) {
		if trouble == "" {
			reading.Sources = append(reading.Sources, source)
		} else {
			reasons = append(reasons, trouble)
		}
	}
	if w.sampler != nil {
		w.sampler.Observe(load, reading.Time)
		note(snapshot.Sample, w.sampler.Status(reading.Time))
	} else if slices.Contains(w.options.Sources, snapshot.Sample) {
		note(snapshot.Sample, "MONITOR is forbidden by "+w.options.NoMonitor)
	}
	partly := false
	if w.collector != nil {
		sampling := len(reading.Sources) > 0
		w.collector.Observe(load, !sampling)
		switch status := w.collector.Status(); {
		case status.Absent && !w.options.Chosen && len(reasons) > 0:
		case status.Partial:
			reading.Sources, reasons, partly = append(reading.Sources, snapshot.Hotkeys), append(reasons, status.Trouble), !sampling
		default:
			note(snapshot.Hotkeys, status.Trouble)
		}
	}
	if len(reading.Sources) == 0 || partly {
		reading.Blind = strings.Join(reasons, "; and ")
	}
	w.working = reading.Sources
}

func (w *nodeWatcher) refreshCluster(ctx context.Context) {
	if !w.link.Allowed(clusterFeature) || !w.roster.ClaimRefresh(time.Now()) {
		return
	}
	// The server walks all 16,384 slots to write the reply.
	const slotScan = 200 * time.Microsecond
	nodes := redis.NewStringCmd(ctx, "CLUSTER", "NODES")
	if w.link.Do(ctx, nodes) == nil && w.link.Note(clusterFeature, nodes.Err()) {
		w.link.Budget.Charge(slotScan, time.Now())
		w.roster.ObserveClusterNodes(w.link.Addr, nodes.Val(), time.Now())
	}
}
