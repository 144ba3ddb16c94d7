package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// LimitError is the error of a read that a limit has shed.
type LimitError struct {
	Key string
	// Rate is the reads a second that all processes together may make.
	Rate float64
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("keyheat: reads of %.200s are limited to %v a second", escape.Key(e.Key), e.Rate)
}

// limiter holds this process to its part of the fleet's rate.
type limiter struct {
	bucket *rate.Limiter
	wanted atomic.Int64
}

func newLimiter(r *rule.Rule) *limiter {
	part := r.Rate / float64(max(r.Instances, 1))
	return &limiter{bucket: rate.NewLimiter(rate.Limit(part), burstOf(part))}
}

// burstOf lets through reads that come bunched, but are under the rate.
func burstOf(perSecond float64) int { return int(min(max(perSecond/4, 1), 1e9)) }

// shed reports whether the read is over a limit, and if so answers it.
func (h *Heat) shed(ctx context.Context, r *read) bool {
	l := r.rules.limit
	if !h.inForce(l, r.began) {
		return false
	}
	if l.limiter.wanted.Add(1); l.limiter.bucket.Allow() {
		return false
	}
	key := r.question.key
	key.shed.Add(1)
	switch last, _ := h.cache.replies.GetIfPresent(r.question); {
	case last != nil && !last.unfit && r.began-last.asked < h.options.MaxStale:
		last.answer(r.cmd)
	case h.options.Fallback != nil:
		r.cmd.SetErr(h.options.Fallback(ctx, r.cmd))
	default:
		r.cmd.SetErr(&LimitError{key.name, l.Rate})
	}
	return true
}

// remember keeps a reply from the server, for the reads that a limit will shed.
func (h *Heat) remember(r *read) {
	const freshEnough = 50 * time.Millisecond
	if r.rules.limit == nil || !isReply(r.cmd.Err()) {
		return
	}
	last, _ := h.cache.replies.GetIfPresent(r.question)
	if last != nil && last.generation == r.generation && r.began-last.asked < freshEnough {
		return
	}
	// With no life, it is never a hit for a cache rule.
	if bytes, _ := weigh(replyOf(r.cmd).value); bytes <= h.options.MaxValueBytes {
		h.cache.replies.Set(r.question, &cached{reply: detached(r.cmd), bytes: bytes, generation: r.generation, asked: r.began})
	}
}

// demand is the reads a second that some processes want.
type demand struct{ reads, instances float64 }

// shareLimit adds this process's demand to the fleet's once in each second of
// the server's clock, and sets its part by the total of the second before.
func (h *Heat) shareLimit(ctx context.Context, l *lease) {
	phaseMs, since := 100+rand.Int64N(800), now()
	var before demand
	for {
		untilPhase := 1000 - (h.clock.unixMs(now())-phaseMs)%1000
		if untilPhase < 100 {
			untilPhase += 1000
		}
		if !sleep(ctx, time.Duration(untilPhase)*time.Millisecond) {
			return
		}
		own := demand{float64(int64(float64(l.limiter.wanted.Swap(0)) / (now() - since).Seconds())), 1}
		since = now()
		fleet, err := h.addDemand(ctx, l, own, before)
		if before = own; err != nil {
			if h.problems.addRefusal("a limit is not shared out by demand", err) && !sleep(ctx, retryRefused) {
				return
			}
			before = demand{}
			continue
		}
		part := partOfRate(l.Rate, own.reads, fleet)
		l.limiter.bucket.SetLimit(rate.Limit(part))
		l.limiter.bucket.SetBurst(burstOf(part))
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

// addDemand returns the fleet's demand, with own in place of what this process added before.
func (h *Heat) addDemand(ctx context.Context, l *lease, own, before demand) (demand, error) {
	second := h.clock.unixMs(now()) / 1000
	key := h.prefix.Demand(&l.Rule, second)
	side, err := h.sideFor(ctx, key)
	if err != nil {
		return demand{}, err
	}
	tx := side.TxPipeline()
	reads, instances := tx.HIncrBy(ctx, key, "reads", int64(own.reads)), tx.HIncrBy(ctx, key, "instances", 1)
	tx.Expire(ctx, key, 5*time.Second)
	previous := tx.HGetAll(ctx, h.prefix.Demand(&l.Rule, second-1))
	if _, err := tx.Exec(ctx); err != nil {
		return demand{}, err
	}
	var last demand
	last.reads, _ = strconv.ParseFloat(previous.Val()["reads"], 64)
	last.instances, _ = strconv.ParseFloat(previous.Val()["instances"], 64)
	if last.instances < float64(instances.Val()) {
		// The second before was not a whole one, so those who have spoken stand for all.
		all := max(float64(instances.Val()), float64(l.Instances))
		return demand{max(float64(reads.Val())*all/float64(instances.Val()), own.reads), all}, nil
	}
	return demand{max(last.reads-before.reads, 0) + own.reads, max(last.instances-before.instances, 0) + 1}, nil
}
