package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/copies"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// copySet is the copies of one rule. The reader that finds one missing refills it.
type copySet struct {
	*shared
	rule   *activeRule
	copies []*keyCopy
	// pausedUntil is set when the original cannot be read, which is the same for every copy.
	pausedUntil atomicInstant
}

type keyCopy struct {
	name        string
	refilling   atomic.Bool
	pausedUntil atomicInstant
}

func newCopySet(s *shared, r *activeRule) *copySet {
	set := &copySet{shared: s, rule: r}
	for _, name := range r.Copies {
		set.copies = append(set.copies, &keyCopy{name: string(name)})
	}
	return set
}

// choose gives the original, for which it returns nil, the same chance as any copy.
func (s *copySet) choose(ctx context.Context) *location {
	chosen := rand.N(len(s.copies) + 1)
	if chosen == len(s.copies) {
		return nil
	}
	c := s.copies[chosen]
	if c.refilling.Load() || Now() < max(c.pausedUntil.get(), s.pausedUntil.get()) {
		return nil
	}
	server, err := s.aux.For(ctx, c.name)
	if err != nil || server.failing.Load() {
		return nil
	}
	return &location{rule: s.rule, server: server, name: c.name, onMissing: func() {
		// A copy expires only once in each bound. If it is missing more often, writers are deleting it.
		s.rule.health.spoiled.Add(1)
		if !c.refilling.Swap(true) {
			s.tasks.Go(func() {
				defer c.refilling.Store(false)
				s.refill(s.tasks.ctx, c, server)
			})
		}
	}}
}

func (s *copySet) refill(ctx context.Context, c *keyCopy, destination *AuxClient) {
	before, err := destination.Time(ctx).Result()
	if err == nil {
		original, ok := s.readOriginal(ctx)
		if !ok {
			return
		}
		err = original.Restore(ctx, destination.Client, c.name, before)
	}
	switch {
	case err == nil:
	case s.problems.AddRefusal("a copy cannot be refilled", err):
		c.pausedUntil.set(Now() + retryRefused)
		s.blockIfNoCopyIsLeft(err)
	default:
		c.pausedUntil.set(Now() + s.rule.missingWait())
	}
}

// readOriginal pauses all the copies if there is nothing to fill them with.
func (s *copySet) readOriginal(ctx context.Context) (original copies.Original, ok bool) {
	// Checking a key's size costs little, so the copies come back soon after it shrinks.
	const retryTooLarge = 5 * time.Second
	source, err := s.aux.For(ctx, string(s.rule.Key))
	if err == nil {
		original, err = copies.ReadOriginal(ctx, source.Client, &s.rule.Rule, s.config.MaxValueBytes)
	}
	tooLarge, isTooLarge := errors.AsType[*copies.TooLargeError](err)
	pause := s.rule.missingWait()
	switch {
	case err == nil && original.Payload != "":
		s.rule.health.unblock()
		return original, true
	case isTooLarge:
		pause = retryTooLarge
		s.problems.Add("a key is not copied: it is over the application's limit of bytes")
		s.rule.health.block(tooLarge.Error(), forever)
	case s.problems.AddRefusal("copies cannot be refilled", err):
		pause = retryRefused
		s.rule.health.block(whyNotRefilled(err), forever)
	}
	s.pausedUntil.set(Now() + pause)
	return original, false
}

func (s *copySet) blockIfNoCopyIsLeft(err error) {
	for _, c := range s.copies {
		if Now() >= c.pausedUntil.get() {
			return
		}
	}
	s.rule.health.block(whyNotRefilled(err), forever)
}

func whyNotRefilled(refusal error) string {
	reply, _ := rediserr.Reply(refusal)
	return "its copies cannot be refilled: " + reply
}
