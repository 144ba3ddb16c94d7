package sources

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/target"
	"github.com/keyheat/keyheat/internal/topology"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/sample"
	"github.com/keyheat/keyheat/sources/tap"
)

// fleet is what the nodes' goroutines share.
type fleet struct {
	target    *target.Target
	model     *model.Model
	options   Options
	roster    *topology.Roster
	attention attention
	leases    leases
	tap       *tap.Tap // nil if there is none
}

// nodeWatcher does one thing at a time on one node. So keyheat's own commands
// never fall into one of its bursts, and each poll knows exactly how many
// there have been.
type nodeWatcher struct {
	*fleet
	link    *link.Link
	stats   stats
	prober  prober
	rules   ruleReader
	sampler *sample.Sampler // nil if the user turned it off
	inviter *tap.Inviter    // nil unless the tap is over Pub/Sub
	// pollEvery is longer than a tick only under a very small budget.
	pollEvery time.Duration
}

func (f *fleet) watchNode(ctx context.Context, addr string) {
	l := link.New(f.target, addr, f.options.Budget)
	defer l.Close()
	defer context.AfterFunc(ctx, l.Close)()
	defer f.attention.forget(addr)

	w := &nodeWatcher{fleet: f, link: l, stats: stats{link: l}, prober: prober{link: l, model: f.model}}
	w.rules = ruleReader{fleet: f, prober: &w.prober, homes: map[homeID]*homeScan{}}
	// Polls take about a seventh of the default budget, and may take a third of any.
	const budgetForEveryTick = 0.004
	w.pollEvery = model.Tick * time.Duration(math.Ceil(budgetForEveryTick/f.options.Budget))
	if slices.Contains(f.options.Sources, model.Sample) {
		w.sampler = sample.New(l, f.options.Sample)
		defer w.sampler.Close()
	}
	w.inviter = f.tap.Inviter(l)
	for sleepUntil(ctx, w.round(ctx)) {
	}
}

// round polls the node, then works until the next poll is due, and returns that time.
func (w *nodeWatcher) round(ctx context.Context) time.Time {
	began := time.Now()
	if err := w.poll(ctx); err != nil {
		if ctx.Err() == nil {
			fault := w.target.ExplainLoss(w.link.Addr, err)
			if w.stats.last.server == nil {
				fault = w.target.Explain(w.link.Addr, err)
			}
			w.model.AddFault(w.link.Addr, states[fault.Cause], fault.Text)
		}
		return w.model.NextTick(began.Add(retryFaulty - model.Tick/2))
	}
	w.refreshCluster(ctx)
	w.rules.countListeners(ctx)
	w.rules.read(ctx, w.stats.last.server)
	if w.inviter != nil {
		w.inviter.Work(ctx, !w.stats.last.server.IsReplica)
	}
	w.prober.probe(ctx, w.stats.last.server)

	next := w.model.NextTick(began.Add(w.pollEvery - model.Tick/2))
	for w.sampler != nil {
		due, wanted := w.sampler.Due(time.Now())
		if !wanted || due.After(next) || !sleepUntil(ctx, due) {
			break
		}
		if batch := w.sampler.Burst(ctx); batch != nil {
			w.model.AddBatch(w.link.Addr, batch)
		}
		if time.Now().After(next) {
			break
		}
	}
	return next
}

func (w *nodeWatcher) poll(ctx context.Context) error {
	session := w.link.Session
	reading, load, err := w.stats.poll(ctx)
	if err != nil {
		return err
	}
	w.roster.Hear(w.link.Addr, load.Server, reading.Time)

	reading.Interval = w.pollEvery
	if w.sampler != nil {
		if w.link.Session != session {
			// What broke one connection has broken the other.
			w.sampler.Close()
		}
		load.Attention = w.attention.rank(w.link.Addr, load.OpsPerSec, w.link.CPU)
		w.sampler.Observe(load, reading.Time)
		if reading.Blind = w.sampler.Status(reading.Time); reading.Blind == "" {
			reading.Sources = []model.Source{model.Sample}
		}
	}
	reading.Throttled = w.link.Budget.Pause(time.Now()) > 0
	reading.Limits = w.link.Limits()
	w.model.AddReading(w.link.Addr, reading)
	return nil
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
		w.roster.HearClusterNodes(w.link.Addr, nodes.Val(), time.Now())
	}
}
