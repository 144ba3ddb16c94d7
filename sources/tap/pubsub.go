package tap

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/internal/redis/pubsub"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	inviteEvery = time.Second
	// invitationLifetime is how long applications go on publishing after the last invitation.
	invitationLifetime = 3 * time.Second
	// All applications together may publish this much, under the default budget or a larger one.
	linesPerSecond, bytesPerSecond = 50, 100_000
	defaultBudget                  = 0.01
	// A published line costs every node this much CPU time, since the cluster bus takes it to all of them.
	lineCost, lineByteCost = 25 * time.Microsecond, 5 * time.Nanosecond
)

// invitations is the state of the tap over Pub/Sub, where applications publish their counts only while keyheat invites them to.
type invitations struct {
	subscribed atomic.Bool
	// cost is the CPU time, in nanoseconds, that the lines received so far have cost each node.
	cost atomic.Int64
	// nextInvite is guarded by the tap's mutex.
	nextInvite time.Time
}

// Inviter publishes invitations through one node, and charges the lines' cost to that node's budget.
// It runs on the goroutine of the node's link.
type Inviter struct {
	tap     *Tap
	link    *link.Link
	feature link.Feature
	charged int64
	begun   bool
}

// Inviter returns the inviter for one node's link, or nil unless the tap is over Pub/Sub.
func (t *Tap) Inviter(l *link.Link) *Inviter {
	if t == nil || !t.options.PubSub {
		return nil
	}
	feature := link.Feature{
		Command: "PUBLISH",
		Effect:  "applications cannot be asked for their counts",
		ACL:     "+publish &" + t.options.Prefix.Glob(),
	}
	return &Inviter{tap: t, link: l, feature: feature, charged: t.cost.Load()}
}

// Work invites all applications if that is due. Nodes that do not answer never
// get here, so the job falls to one that does.
func (i *Inviter) Work(ctx context.Context, isPrimary bool) {
	t, l := i.tap, i.link
	now := time.Now()
	channel := t.options.Prefix.Control()
	cost := t.cost.Load()
	l.Budget.Charge(time.Duration(cost-i.charged), now)
	i.charged = cost

	first := !i.begun
	i.begun = true
	// Skip the first round, so that every node has counted its subscribers before an invitation is sized.
	if first || !isPrimary || !l.Allowed(i.feature) || l.Budget.Pause(now) > 0 {
		return
	}
	if invite := t.claimInvite(now, l.Budget.Limit()); invite != nil {
		publish := redis.NewIntCmd(ctx, "PUBLISH", channel, rule.Message{Invite: invite}.Encode())
		if l.Do(ctx, publish) == nil {
			l.Record(i.feature, publish.Err())
		}
	}
}

// claimInvite returns an invitation if one is due, to only one of the nodes that ask.
func (t *Tap) claimInvite(now time.Time, budget float64) *rule.Invite {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.subscribed.Load() || now.Before(t.nextInvite) {
		return nil
	}
	t.nextInvite = now.Add(inviteEvery - clock.Tick/2)
	instances := max(len(t.instances), 1)
	if t.options.Subscribers != nil {
		instances = max(instances, t.options.Subscribers())
	}
	invite := planInvite(instances, min(budget/defaultBudget, 1))
	if invite.EveryMs > tapline.MaxMs {
		t.status.LastError = "there are too many applications for --tap pubsub at this --budget: use a socket"
		return nil
	}
	return invite
}

// planInvite shares a fraction of the total allowed rate among the instances.
func planInvite(instances int, fraction float64) *rule.Invite {
	// Applications report on ticks of their own, so a period is a whole number of those.
	period := time.Duration(float64(instances) / (fraction * linesPerSecond) * float64(time.Second))
	period = (period + clock.Tick - 1).Truncate(clock.Tick)
	return &rule.Invite{
		ForMs: invitationLifetime.Milliseconds(), EveryMs: period.Milliseconds(),
		MaxBytes: int(fraction * bytesPerSecond * period.Seconds() / float64(instances)),
	}
}

// Listen takes lines from one node's tap channel until that fails or ctx ends.
func (t *Tap) Listen(ctx context.Context, client *redis.Client) error {
	subscription, err := pubsub.Subscribe(ctx, client, t.options.Prefix.Tap())
	if err != nil {
		return err
	}
	defer subscription.Close()
	t.subscribed.Store(true)
	defer t.subscribed.Store(false)
	return subscription.Receive(ctx, time.Time{}, func(payload string) bool {
		t.cost.Add(int64(lineCost + time.Duration(len(payload))*lineByteCost))
		if err := t.handlePublished(payload); err != nil {
			t.countBad(err)
		}
		return true
	})
}

func (t *Tap) handlePublished(text string) error {
	if len(text) > tapline.MaxBytes {
		return errTooLong
	}
	line, err := decode([]byte(text))
	if err != nil {
		return err
	}
	return t.accept(line, "pubsub", time.Now())
}

// SetError sets the message that tells the user why the tap does not work.
func (t *Tap) SetError(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.LastError = text
}
