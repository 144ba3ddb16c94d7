package client

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const (
	// Polls are from pollEvery to a third more apart.
	pollEvery = 3 * time.Second
	// retryRefused is rare enough not to flood the server's ACL log.
	retryRefused = time.Minute
	pingEvery    = 5 * time.Second
)

// follower hears the rules of one group of servers, and answers its keyheat.
type follower struct {
	*Heat
	group
	ctx   context.Context
	lines outlet
	// listening is the side that holds the subscription.
	listening   atomic.Pointer[side]
	resubscribe []chan struct{}
	answering   atomic.Bool
}

func (h *Heat) follow(ctx context.Context, g group) {
	f := &follower{Heat: h, group: g, ctx: ctx, lines: newOutlet()}
	// Each home has a goroutine, since any of them may be on the node that is stuck.
	for home := range g.homes {
		wake := make(chan struct{}, 1)
		f.resubscribe = append(f.resubscribe, wake)
		if len(h.options.Accept) > 0 {
			h.spawn(func() { f.keepPolling(h.prefix.Hash(home), wake) })
		}
	}
	h.spawn(f.keepListening)
	h.spawn(f.publishLines)
}

func (f *follower) keepPolling(home string, wake chan struct{}) {
	var (
		rev   string
		timed instant
	)
	for {
		wait := pollEvery + rand.N(pollEvery/3)
		side, err := f.sideAt(f.locate(f.ctx, home))
		if err == nil && now()-timed > time.Minute {
			if err = f.askTime(side); err == nil {
				// Reading every rule again renews the reports of those that are not followed.
				rev, timed = "", now()
			}
		}
		if err == nil {
			rev, err = f.poll(side, home, rev)
		}
		if f.problems.addRefusal("stored rules cannot be read", err) {
			wait = retryRefused
		} else if err != nil {
			f.servers.doubt()
		}
		select {
		case <-time.After(wait):
		case <-wake:
		case <-f.ctx.Done():
			return
		}
	}
}

func (f *follower) askTime(side *side) error {
	// Dating the answer to the request errs towards rules that end early.
	asked := now()
	server, err := side.Time(f.ctx).Result()
	if err == nil {
		f.clock.set(server, asked)
	} else if f.problems.addRefusal("rules expire by this machine's clock", err) {
		return nil
	}
	return err
}

// poll reads the home unless it is still at the revision, and returns its revision.
func (f *follower) poll(side *side, home, rev string) (string, error) {
	if rev != "" {
		latest, err := side.HGet(f.ctx, home, rule.RevField).Result()
		if latest == rev || err != nil && !errors.Is(err, redis.Nil) {
			return rev, err
		}
	}
	fields, err := side.HGetAll(f.ctx, home).Result()
	for field, text := range fields {
		if field != rule.RevField {
			f.hearRule([]byte(text), side.meter.db)
		}
	}
	return fields[rule.RevField], err
}

func (f *follower) keepListening() {
	// A fleet spreads over the homes' nodes, and moves on from one that fails.
	for home := rand.N(f.homes); ; home = (home + 1) % f.homes {
		side, err := f.sideAt(f.locate(f.ctx, f.prefix.Hash(home)))
		if err == nil {
			err = f.listen(side)
		}
		wait := redialEvery/2 + rand.N(redialEvery)
		if f.problems.addRefusal("rules come only by polling, and others' writes only by the bound", err) {
			wait = retryRefused
		}
		if !sleep(f.ctx, wait) {
			return
		}
	}
}

func (f *follower) listen(side *side) error {
	subscription := side.Subscribe(f.ctx, f.prefix.Control())
	defer func() { _ = subscription.Close() }()
	defer context.AfterFunc(f.ctx, func() { _ = subscription.Close() })()
	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(f.ctx, pingEvery)
		side.used.set(now())
		if errors.Is(err, os.ErrDeadlineExceeded) && !pinged {
			pinged, err = true, subscription.Ping(f.ctx)
		} else {
			pinged = false
		}
		// A refusal of PING shows as well as its answer that the server is there.
		if err != nil && (f.listening.Load() != side || !redis.IsPermissionError(err)) {
			f.listening.Store(nil)
			return err
		}
		switch received := received.(type) {
		case *redis.Subscription:
			// Nothing replays what was published meanwhile.
			f.listening.Store(side)
			f.forgetCached()
			for _, wake := range f.resubscribe {
				offer(wake, struct{}{})
			}
		case *redis.Message:
			f.hear([]byte(received.Payload), side.meter.db)
		}
	}
}

func (f *follower) hear(text []byte, db int) {
	var m rule.Message
	switch err := json.Unmarshal(text, &m); {
	case err != nil || m.V != rule.Version:
		f.problems.add("a message on %s is ignored: it is not JSON of version %d", f.prefix.Control(), rule.Version)
	case m.Rule != nil:
		f.hearRule(m.Rule, db)
	case m.Changed != nil && m.Changed.DB == db && m.Changed.By != f.Heat.id:
		if key := f.ruled.Load().find(string(m.Changed.Key)); key != nil {
			key.generation.Add(1)
		}
		f.loaders.forget(string(m.Changed.Key))
	case m.Invite != nil:
		const longestInvite, leastBytes = 10 * time.Second, 1024
		f.request(request{
			outlet: f.lines, length: millis(m.Invite.ForMs, 0, longestInvite),
			every:    millis(m.Invite.EveryMs, reportEvery, tapline.MaxMs*time.Millisecond),
			maxBytes: min(max(m.Invite.MaxBytes, leastBytes), tapline.MaxBytes),
		})
	case m.StatusPoll != nil && !f.answering.Swap(true):
		f.spawn(func() {
			sleep(f.ctx, rand.N(millis(m.StatusPoll.WithinMs, time.Millisecond, 10*time.Second)))
			f.answering.Store(false)
			offer(f.lines, outgoing{text: encodeLine(f.statusLine())})
		})
	}
}

func millis(ms int64, least, most time.Duration) time.Duration {
	return time.Duration(min(max(ms, least.Milliseconds()), most.Milliseconds())) * time.Millisecond
}

func (f *follower) publishLines() {
	for {
		select {
		case line := <-f.lines:
			side := f.listening.Load()
			if side != nil && f.problems.addRefusal("keyheat cannot be answered over Pub/Sub", side.Publish(f.ctx, f.prefix.Tap(), line.text).Err()) {
				sleep(f.ctx, retryRefused)
			}
		case <-f.ctx.Done():
			return
		}
	}
}
