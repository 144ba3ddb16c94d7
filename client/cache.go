package client

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
)

// How long after a request others wait for it, before they make their own. A
// pipeline's reply comes only with all the rest, which any slow node holds up.
const (
	waitForCommand  = time.Second
	waitForPipeline = 20 * time.Millisecond
)

// question is all that decides a reply, beside the key's value.
type question struct {
	key     *ruledKey
	command *command
	// form is the Go type that the reply is read into. With no padding, a question hashes faster.
	form int
	args string
}

// newQuestion reports whether the arguments have types that it can write exactly.
func newQuestion(key *ruledKey, c *command, cmd redis.Cmder) (q question, exact bool) {
	args := make([]byte, 0, 64)
	for _, arg := range cmd.Args()[2:] {
		switch arg := arg.(type) {
		case string:
			args = append(append(strconv.AppendInt(args, int64(len(arg)), 10), ':'), arg...)
		case []byte:
			args = append(append(strconv.AppendInt(args, int64(len(arg)), 10), ':'), arg...)
		case int:
			args = append(strconv.AppendInt(args, int64(arg), 10), ';')
		case int64:
			args = append(strconv.AppendInt(args, arg, 10), ';')
		case uint64:
			args = append(strconv.AppendUint(args, arg, 10), ';')
		case float64:
			args = append(strconv.AppendFloat(args, arg, 'f', -1, 64), ';')
		default:
			return q, false
		}
	}
	return question{key, c, int(cmd.GetCmdType()), string(args)}, true
}

// cached is the last reply to a question.
type cached struct {
	reply
	bytes      int64
	generation uint64
	// It ages from when its request was sent, and is good for life.
	asked instant
	life  time.Duration
	// unfit is set, in place of a reply, if the reply cannot be cached.
	unfit bool
}

func (c *cached) goodFor(r *read) bool {
	return c.generation == r.generation && r.began-c.asked < min(c.life, r.rules.cache.stale)
}

// flight is a request whose reply other reads wait for.
type flight struct {
	asked, overdue instant
	generation     uint64
	ttl            *redis.IntCmd
	landed         chan struct{}
	result         *cached
}

type localCache struct {
	// An old reply stays until it is replaced or evicted: a limit may still serve it.
	replies *otter.Cache[question, *cached]

	mu      sync.Mutex
	flights map[question]*flight
}

func (c *localCache) init(bytes int64) {
	const perEntry = 256
	c.flights = map[question]*flight{}
	c.replies = otter.Must(&otter.Options[question, *cached]{
		MaximumWeight: uint64(bytes),
		Weigher:       func(q question, c *cached) uint32 { return uint32(perEntry + int64(len(q.args)) + c.bytes) },
	})
}

func (c *localCache) keepOnly(keys ruledKeys) {
	for q := range c.replies.Keys() {
		if keys[q.key.name] != q.key {
			c.replies.Invalidate(q)
		}
	}
}

func (c *localCache) clear() { c.replies.InvalidateAll() }

func (h *Heat) answerFromCache(r *read) bool {
	if !h.inForce(r.rules.cache, r.began) {
		return false
	}
	c, _ := h.cache.replies.GetIfPresent(r.question)
	return r.answerWith(c)
}

func (r *read) answerWith(c *cached) bool {
	if c == nil || c.unfit || !c.goodFor(r) {
		return false
	}
	c.answer(r.cmd)
	r.question.key.local.Add(1)
	return true
}

// board puts a read on a flight, and reports whether the cache will see to it.
func (h *Heat) board(r *read, worthWaiting time.Duration) bool {
	if !h.inForce(r.rules.cache, r.began) {
		return false
	}
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	// A flight may have landed since the read looked.
	c, _ := h.cache.replies.GetIfPresent(r.question)
	if r.answered = r.answerWith(c); r.answered {
		return true
	}
	if c != nil && c.unfit && r.began-c.asked < r.rules.cache.stale {
		return false
	}
	if f := h.cache.flights[r.question]; f != nil && f.generation == r.generation && r.began < f.overdue {
		r.joined = f
		return true
	}
	r.led = &flight{asked: now(), generation: r.generation, landed: make(chan struct{})}
	r.led.overdue = r.led.asked + min(worthWaiting, r.rules.cache.stale)
	r.led.ttl = redis.NewIntCmd(h.ctx, "pttl", r.question.key.name)
	r.led.ttl.SetVal(ttlUnknown)
	h.cache.flights[r.question] = r.led
	return true
}

const ttlNone, ttlMissing, ttlUnknown = -1, -2, -3

// fillFromPrimary flies a flight for a client that would send it to a replica,
// where it could miss a write. If that fails, the read is left to the client.
func (h *Heat) fillFromPrimary(callerCtx context.Context, r *read) {
	defer func() { h.land(r); r.led = nil }()
	ctx, cancel := withinPatience(callerCtx, detourTimeout)
	defer cancel()
	primary, err := h.sideFor(ctx, r.question.key.name)
	if err != nil || primary.failing.Load() {
		return
	}
	pipe, clone := primary.Pipeline(), r.cmd.Clone()
	_ = pipe.BatchProcess(ctx, clone, r.led.ttl) // only queues
	_, _ = pipe.Exec(ctx)                        // each command has its own error
	if r.answered = isReply(clone.Err()) || isCallersFault(clone.Err()); r.answered {
		replyOf(clone).answer(r.cmd)
		return
	}
	if r.led.ttl.SetVal(ttlUnknown); callerCtx.Err() == nil {
		h.fail(primary)
	}
}

func (h *Heat) land(r *read) {
	f := r.led
	f.result = h.cacheable(r)
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	// A later flight has a later reply.
	if h.cache.flights[r.question] == f {
		delete(h.cache.flights, r.question)
		if f.result != nil {
			h.cache.replies.Set(r.question, f.result)
		}
	}
	close(f.landed)
}

// cacheable returns nil if the server did not answer.
func (h *Heat) cacheable(r *read) *cached {
	f := r.led
	c := &cached{generation: f.generation, asked: f.asked, life: r.rules.cache.stale}
	bytes, provesKey := weigh(replyOf(r.cmd).value)
	ttl, err := f.ttl.Result()
	switch {
	case !isReply(r.cmd.Err()):
		_, c.unfit = errors.AsType[redis.Error](r.cmd.Err())
	case bytes > min(h.options.MaxValueBytes, h.options.CacheBytes/2):
		h.problems.add("a reply is not cached: it is over the application's limit of bytes")
		c.unfit = true
	case err != nil || ttl == ttlUnknown:
		c.unfit = h.problems.addRefusal("nothing is cached, since a key's own TTL is unknown", err)
	default:
		if c.reply, c.bytes = detached(r.cmd), bytes; ttl != ttlNone && (ttl != ttlMissing || provesKey) {
			c.life = min(c.life, millis(ttl/3, 0, c.life))
		}
		return c
	}
	if c.unfit {
		return c
	}
	return nil
}

// awaitFlight reports whether the flight that the read joined has answered it.
func (r *read) awaitFlight(ctx context.Context) bool {
	ctx, cancel := withinPatience(ctx, r.joined.overdue-now())
	defer cancel()
	select {
	case <-r.joined.landed:
	case <-ctx.Done():
	}
	return r.answerFromFlight()
}

func (r *read) answerFromFlight() bool {
	select {
	case <-r.joined.landed:
		return r.answerWith(r.joined.result)
	default:
		return false
	}
}
