package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// pollInterval is the least time between polls. Up to a third is added at random.
const pollInterval = 3 * time.Second

// rulePoller reads one rule hash, and its server's clock.
type rulePoller struct {
	*shared
	rules *Rules
	group Group
	hash  string
	// wake asks for a poll at once.
	wake chan struct{}

	// rev is the hash's revision when it was last read whole.
	rev       string
	clockRead Instant
}

func newRulePoller(s *shared, rules *Rules, g Group, hash string) *rulePoller {
	return &rulePoller{shared: s, rules: rules, group: g, hash: hash, wake: make(chan struct{}, 1)}
}

func (p *rulePoller) run(ctx context.Context) {
	for {
		wait := pollInterval + rand.N(pollInterval/3)
		err := p.poll(ctx)
		if p.problems.AddRefusal("stored rules cannot be read", err) {
			wait = retryRefused
		} else if err != nil {
			p.servers.Reload()
		}
		select {
		case <-time.After(wait):
		case <-p.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (p *rulePoller) poll(ctx context.Context) error {
	server, err := p.aux.forServer(p.group.PrimaryOf(ctx, p.hash))
	if err != nil {
		return err
	}
	if Now()-p.clockRead > time.Minute {
		if err := p.readClock(ctx, server); err != nil {
			return err
		}
		// Reading every rule again renews the reports of those that cannot be parsed.
		p.rev = ""
	}
	if p.rev != "" {
		latest, err := server.HGet(ctx, p.hash, rule.RevField).Result()
		if latest == p.rev || err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
	fields, err := server.HGetAll(ctx, p.hash).Result()
	for field, text := range fields {
		if field != rule.RevField {
			p.rules.add([]byte(text), server.DB())
		}
	}
	p.rev = fields[rule.RevField]
	return err
}

func (p *rulePoller) readClock(ctx context.Context, server *AuxClient) error {
	// Dating the answer to the request errs towards rules that end early.
	asked := Now()
	serverTime, err := server.Time(ctx).Result()
	if err == nil {
		p.clock.Set(serverTime, asked)
	} else if !p.problems.AddRefusal("rules expire by this machine's clock", err) {
		return err
	}
	p.clockRead = asked
	return nil
}
