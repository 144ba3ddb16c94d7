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

// refresherGivesUp is how long a copy refresher keeps trying while it can write no copy at all.
const refresherGivesUp = 10 * time.Minute

// refreshInterval leaves a copy refresher three more tries before a copy expires.
func refreshInterval(stale time.Duration) time.Duration { return min(stale/4, 500*time.Millisecond) }

// Order tells a copy refresher which rule to serve, and on which server.
type Order struct {
	Rule   rule.Rule
	Server journal.Server
}

// refresher keeps the named copies of one rule up to date.
type refresher struct {
	operator *Operator
	rule     rule.Rule
	server   journal.Server
	// conn is nil after an error, so that the next round discovers the topology again.
	conn *clusterConn
	// seeds are the addresses to reconnect through, in case the node that the user named has failed.
	seeds []string
	// lastWrite is when a copy was last written.
	lastWrite time.Time
}

var errRuleOver = errors.New("the rule is over")

// RefreshCopies keeps a rule's named copies in step with the original, until the rule ends or ctx does.
// It calls ready once they all exist, and fails if they cannot be made.
func (o *Operator) RefreshCopies(ctx context.Context, order Order, ready func()) error {
	if o.ReadOnly {
		return ErrReadOnly
	}
	// A process of another release may hold this claim, so its name must not change.
	release, err := o.Journal.Claim(fmt.Sprint("keeper", order.Rule.Change, order.Rule.Rev))
	if errors.Is(err, journal.ErrHeld) {
		ready()
		return nil
	} else if err != nil {
		return err
	}
	defer release()

	host, _ := os.Hostname() // the process id alone is enough
	status := &rule.Refresher{Process: fmt.Sprintf("process %d on %s", os.Getpid(), host)}
	r := &refresher{operator: o, rule: order.Rule, server: order.Server, seeds: []string{o.Target.Addr}}
	r.rule.Refresher = status
	defer r.disconnect()
	if err := r.refresh(ctx); err != nil {
		return err
	}
	ready()

	expires := time.Now().Add(time.UnixMilli(r.rule.ExpiresMs).Sub(r.conn.now(ctx)))
	wait := refreshInterval(r.rule.Stale())
	for time.Now().Before(expires) && time.Since(r.lastWrite) < refresherGivesUp {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil
		}
		err := r.refresh(ctx)
		switch {
		case errors.Is(err, errRuleOver):
			return nil
		case err != nil:
			status.Problem = err.Error()
			wait = refreshInterval(rule.MaxStale)
			// The nodes may have changed roles or slots.
			r.disconnect()
		default:
			status.Problem = ""
			wait = refreshInterval(r.rule.Stale())
		}
	}
	return nil
}

func (r *refresher) connect(ctx context.Context) (err error) {
	r.conn, err = connectVia(ctx, r.operator.Target, r.rule.DB, r.seeds)
	if err != nil {
		return err
	}
	here, err := r.conn.identity(ctx)
	if err != nil {
		return err
	}
	if !here.descendsFrom(r.server) {
		// A tunnel may lead to another server by now.
		return errRuleOver
	}
	r.server = here.Server
	r.seeds = slices.Concat([]string{r.conn.seed}, r.conn.topology.Primaries())
	return nil
}

func (r *refresher) disconnect() {
	if r.conn != nil {
		r.conn.close()
		r.conn = nil
	}
}

func (r *refresher) copies() copyStore { return copyStore{r.conn, r.operator.Prefix} }

// refresh writes each copy once. It goes on after a copy fails, and returns the first error.
func (r *refresher) refresh(ctx context.Context) error {
	if r.conn == nil {
		if err := r.connect(ctx); err != nil {
			return err
		}
	}
	problem := r.heartbeat(ctx)
	if errors.Is(problem, errRuleOver) {
		return problem
	}
	copies, err := r.copies().prepare(ctx, &r.rule)
	problem = cmp.Or(err, problem)
	for _, c := range copies {
		ours, err := r.copies().writeNamed(ctx, &r.rule, c)
		if err == nil && !ours {
			err = fmt.Errorf("%s is now an application's key, and is left alone", keyText(c.name))
		} else if err == nil {
			r.lastWrite = time.Now()
		}
		problem = cmp.Or(problem, err)
	}
	return problem
}

// heartbeat stores the rule with the refresher's status. It returns errRuleOver if the rule has been withdrawn or renewed.
func (r *refresher) heartbeat(ctx context.Context) (problem error) {
	hashes := ruleHashes{r.conn, r.operator.Prefix}.available(ctx, rule.Kept)
	if len(hashes) == 0 {
		return errNoRuleHash
	}
	for _, h := range hashes {
		r.rule.Refresher.AliveMs = h.node.now().UnixMilli()
		superseded, err := h.store(ctx, []journal.Revision{{Rule: r.rule, After: r.rule.Rev}})
		if len(superseded) > 0 {
			r.dropObsoleteCopies(ctx, h)
			return errRuleOver
		}
		problem = cmp.Or(problem, err)
	}
	return problem
}

// dropObsoleteCopies deletes the copies that the newer revision in the hash does not have. If that fails, they soon expire.
func (r *refresher) dropObsoleteCopies(ctx context.Context, h ruleHash) {
	text := redis.NewStringCmd(ctx, "HGET", h.key, r.rule.Field())
	if err := h.node.doAll(ctx, text); err != nil {
		return
	}
	if newer, err := rule.Parse([]byte(text.Val())); err == nil {
		_, _ = r.copies().drop(ctx, &r.rule, obsoleteCopies(&journal.Revision{Rule: newer, Replaces: &r.rule}))
	}
}
