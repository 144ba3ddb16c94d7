package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// keeperGivesUp is how long a keeper goes on while it can keep no copy at all.
const keeperGivesUp = 10 * time.Minute

// Order is what a keeper needs beside its operator.
type Order struct {
	Rule   rule.Rule
	Server journal.Server
}

type keeper struct {
	*Operator
	Order
	site *site
	// seeds outlast the failure of the node that the user named.
	seeds []string
	// lastKept is when a copy was last written.
	lastKept time.Time
}

var errOver = errors.New("the rule is over")

// RefreshCopies holds a rule's copies in step with the original, until the rule ends or
// ctx does. It calls ready once they all exist, and fails if they cannot be made.
func (o *Operator) RefreshCopies(ctx context.Context, order Order, ready func()) error {
	if o.ReadOnly {
		return ErrReadOnly
	}
	release, err := o.Journal.Claim(fmt.Sprint("keeper", order.Rule.Change, order.Rule.Rev))
	if errors.Is(err, journal.ErrHeld) {
		ready()
		return nil
	} else if err != nil {
		return err
	}
	defer release()

	host, _ := os.Hostname() // the process id will do alone
	k := &keeper{Operator: o, Order: order, seeds: []string{o.Target.Addr}}
	k.Rule.Refresher = &rule.Refresher{Process: fmt.Sprintf("process %d on %s", os.Getpid(), host)}
	defer k.disconnect()
	if err := k.round(ctx); err != nil {
		return err
	}
	ready()

	leaseEnds := time.Now().Add(time.UnixMilli(k.Rule.ExpiresMs).Sub(k.site.witness(ctx).now()))
	for wait := keepEvery(k.Rule.Stale()); time.Now().Before(leaseEnds) && time.Since(k.lastKept) < keeperGivesUp; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil
		}
		err := k.round(ctx)
		if errors.Is(err, errOver) {
			break
		}
		if k.Rule.Refresher.Problem, wait = "", keepEvery(k.Rule.Stale()); err != nil {
			// The nodes may have changed roles or slots.
			k.Rule.Refresher.Problem, wait = err.Error(), keepEvery(rule.MaxStale)
			k.disconnect()
		}
	}
	return nil
}

func (k *keeper) disconnect() {
	if k.site != nil {
		k.site.close()
		k.site = nil
	}
}

func (k *keeper) connect(ctx context.Context) (err error) {
	if k.site, err = openSite(ctx, k.Target, k.Rule.DB, k.seeds); err != nil {
		return err
	}
	here, err := k.site.identity(ctx)
	if err == nil && !here.descendsFrom(k.Server) {
		// A tunnel may lead somewhere else by now.
		err = errOver
	}
	if err == nil {
		k.Server, k.seeds = here.Server, slices.Concat([]string{k.site.seed}, k.site.roster.Primaries())
	}
	return err
}

func (k *keeper) round(ctx context.Context) error {
	if k.site == nil {
		if err := k.connect(ctx); err != nil {
			return err
		}
	}
	trouble := k.report(ctx)
	if errors.Is(trouble, errOver) {
		return trouble
	}
	replicas, err := k.site.replicas(ctx, &k.Rule)
	trouble = cmp.Or(err, trouble)
	for _, c := range replicas {
		ours, err := c.keep(ctx, k.Prefix, &k.Rule)
		if err == nil && !ours {
			err = fmt.Errorf("%s is now an application's key, and is left alone", brief(c.name))
		} else if err == nil {
			k.lastKept = time.Now()
		}
		trouble = cmp.Or(trouble, err)
	}
	return trouble
}

// report shows that the keeper lives, and is how it learns of a withdrawal or a renewal.
func (k *keeper) report(ctx context.Context) (trouble error) {
	homes := k.site.homes(ctx, k.Prefix, rule.Kept)
	if len(homes) == 0 {
		return errHomeless
	}
	for _, h := range homes {
		k.Rule.Refresher.AliveMs = h.node.now().UnixMilli()
		beaten, err := h.store(ctx, []journal.Revision{{Rule: k.Rule, After: k.Rule.Rev}})
		if trouble = cmp.Or(trouble, err); len(beaten) == 0 {
			continue
		}
		text := redis.NewStringCmd(ctx, "HGET", h.key, k.Rule.Field())
		if h.node.require(ctx, text) == nil {
			if next, err := rule.Parse([]byte(text.Val())); err == nil {
				_, _ = k.site.dropCopies(ctx, k.Prefix, &k.Rule, obsoleteCopies(&journal.Revision{Rule: next, Replaces: &k.Rule})) // or else they expire
			}
		}
		return errOver
	}
	return trouble
}
