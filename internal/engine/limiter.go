package engine

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// limiter holds this process to its part of the fleet's rate.
type limiter struct {
	*shared
	rule   *rule.Rule
	bucket *rate.Limiter
	// wanted counts the reads since the demand was last shared, shed ones too.
	wanted atomic.Int64
}

func newLimiter(s *shared, r *rule.Rule) *limiter {
	part := r.Rate / float64(max(r.Instances, 1))
	return &limiter{shared: s, rule: r, bucket: rate.NewLimiter(rate.Limit(part), burstOf(part))}
}

// burstOf lets through reads that come bunched, but are under the rate.
func burstOf(perSecond float64) int { return int(min(max(perSecond/4, 1), 1e9)) }

func (l *limiter) allow() bool {
	l.wanted.Add(1)
	return l.bucket.Allow()
}

// demand is the reads a second that some processes want.
type demand struct{ reads, instances float64 }

// share adds this process's demand to the fleet's once in each second of
// the server's clock, and sets its part by the total of the second before.
func (l *limiter) share(ctx context.Context) {
	phaseMs, since := 100+rand.Int64N(800), Now()
	var added demand
	for {
		untilPhase := 1000 - (l.clock.UnixMs(Now())-phaseMs)%1000
		if untilPhase < 100 {
			untilPhase += 1000
		}
		if !Sleep(ctx, time.Duration(untilPhase)*time.Millisecond) {
			return
		}
		own := demand{float64(int64(float64(l.wanted.Swap(0)) / (Now() - since).Seconds())), 1}
		since = Now()
		fleet, err := l.addDemand(ctx, own, added)
		if err != nil {
			if l.problems.AddRefusal("a limit is not shared out by demand", err) && !Sleep(ctx, retryRefused) {
				return
			}
			added = demand{}
			continue
		}
		added = own
		part := partOfRate(l.rule.Rate, own.reads, fleet)
		l.bucket.SetLimit(rate.Limit(part))
		l.bucket.SetBurst(burstOf(part))
	}
}

// partOfRate shares out any room evenly, and any shortfall by demand. A process
// that has wanted nothing lately still gets a trickle.
func partOfRate(limit, own float64, fleet demand) float64 {
	if fleet.reads <= limit {
		return own + (limit-fleet.reads)/fleet.instances
	}
	return max(limit*own/fleet.reads, limit/fleet.instances/20)
}

// addDemand returns the fleet's demand, with own in place of what this process added the second before.
func (l *limiter) addDemand(ctx context.Context, own, added demand) (demand, error) {
	second := l.clock.UnixMs(Now()) / 1000
	key := l.config.Prefix.Demand(l.rule, second)
	server, err := l.aux.For(ctx, key)
	if err != nil {
		return demand{}, err
	}
	tx := server.TxPipeline()
	reads, instances := tx.HIncrBy(ctx, key, "reads", int64(own.reads)), tx.HIncrBy(ctx, key, "instances", 1)
	tx.Expire(ctx, key, 5*time.Second)
	previous := tx.HGetAll(ctx, l.config.Prefix.Demand(l.rule, second-1))
	if _, err := tx.Exec(ctx); err != nil {
		return demand{}, err
	}
	var last demand
	last.reads, _ = strconv.ParseFloat(previous.Val()["reads"], 64)
	last.instances, _ = strconv.ParseFloat(previous.Val()["instances"], 64)
	if last.instances < float64(instances.Val()) {
		// The second before was not a whole one, so the processes that have added theirs stand for all.
		all := max(float64(instances.Val()), float64(l.rule.Instances))
		return demand{max(float64(reads.Val())*all/float64(instances.Val()), own.reads), all}, nil
	}
	return demand{max(last.reads-added.reads, 0) + own.reads, max(last.instances-added.instances, 0) + 1}, nil
}
