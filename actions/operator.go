// Package actions makes all of keyheat's writes to a server. Each takes one
// path: plan, guards, the user's confirmation, journal, apply, verify.
package actions

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model/snapshot"
)

var (
	// ErrReadOnly is the answer to every request under --read-only.
	ErrReadOnly = errors.New("read-only mode disables all actions")
	// ErrChanged says that the plan no longer fits the server, and that nothing was done.
	ErrChanged = errors.New("nothing was changed")
	// ErrUnknown says that the change may have been made in part or in full.
	ErrUnknown = errors.New("the outcome is unknown")
)

// Operator plans and applies changes to one target.
type Operator struct {
	Target   *target.Target
	Prefix   rule.Prefix
	ReadOnly bool
	Journal  journal.Journal
	// Traffic is what the guards judge by. Undo, finish and withdrawals need none.
	Traffic func(snapshot.Window) *snapshot.Snapshot
	// StartRefresher returns once a detached process runs Keep with the order.
	StartRefresher func(Order) error
	// Progress, if set, hears how a change of many keys goes.
	Progress func(step string, done, total int)

	applying sync.Mutex
}

// Result is what an action did.
type Result struct {
	// ID is the change's in the journal.
	ID   string
	Text string
	// Notes are what did not go as planned.
	Notes []string
}

// Plan looks at the servers and writes nothing. A request that a guard refuses
// still has a plan, which says why.
func (o *Operator) Plan(ctx context.Context, request Request) (*Plan, error) {
	if o.ReadOnly {
		return nil, ErrReadOnly
	}
	id := make([]byte, 4)
	_, _ = rand.Read(id) // never fails
	d, err := o.draft(ctx, request, &choices{id: hex.EncodeToString(id)})
	if err != nil {
		return nil, err
	}
	d.site.close()
	return d.Plan, nil
}

// Apply carries out a plan that the user has confirmed, once. It plans again
// first, and goes on only if that comes to the same. From its first write it
// runs to the end, whatever becomes of ctx.
func (o *Operator) Apply(ctx context.Context, plan *Plan, force bool) (*Result, error) {
	o.applying.Lock()
	defer o.applying.Unlock()
	if o.ReadOnly {
		return nil, ErrReadOnly
	}
	if err := plan.Blocker(force); err != nil {
		return nil, err
	}
	if plan.used.Swap(true) {
		return nil, errors.New("this plan has been used")
	}
	d, err := o.draft(ctx, plan.Request, plan.choices)
	if err != nil {
		return nil, err
	}
	defer d.site.close()
	if difference := d.differenceFrom(plan); difference != "" {
		return nil, fmt.Errorf("%w: %s", ErrChanged, difference)
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%w: keyheat was told to end", ErrChanged)
	}
	return o.carryOut(context.WithoutCancel(ctx), d)
}

// Wait returns when no change is under way.
func (o *Operator) Wait() {
	o.applying.Lock()
	defer o.applying.Unlock()
}

func (o *Operator) carryOut(ctx context.Context, d *draft) (*Result, error) {
	change, finishing := &d.change, d.Request.Action == Finish
	release, err := o.Journal.Claim(change.ID)
	if err == nil {
		defer release()
		if !finishing {
			err = o.Journal.Begin(change)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was changed, since the journal cannot be written: %w", err)
	}

	r := &run{draft: d, result: Result{ID: change.ID, Notes: d.notes}, wrote: finishing}
	err = r.execute(ctx)
	outcome := &journal.Outcome{ID: change.ID, Time: time.Now().UTC(), State: journal.Done, Expiries: r.replaced}
	if err != nil {
		if outcome.State, outcome.Error = journal.Failed, err.Error(); r.wrote {
			outcome.State = journal.Interrupted
			err = fmt.Errorf("%w: %w. Change %s is in the journal: keyheat finish completes it, and keyheat undo takes it back", ErrUnknown, err, change.ID)
		} else {
			err = fmt.Errorf("nothing was changed: %w", err)
		}
	}
	if unwritten := o.Journal.End(outcome); unwritten != nil {
		r.note("The journal will show this change as interrupted, since its end cannot be written: %v.", unwritten)
	}
	if err != nil {
		return nil, err
	}
	return &r.result, nil
}

// Unfinished returns the newest change to this target that was interrupted, or nil.
func (o *Operator) Unfinished(ctx context.Context) (*journal.Entry, error) {
	entries, _, err := o.Journal.Entries()
	entries = slices.DeleteFunc(entries, func(e *journal.Entry) bool { return !e.Unfinished(time.Now()) })
	if len(entries) == 0 {
		return nil, err
	}
	s, err := o.open(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if s.isProxy() {
		for _, e := range slices.Backward(entries) {
			if slices.Contains(s.roster.Primaries(), e.Server.Addr) {
				return e, nil
			}
		}
		return nil, nil
	}
	here, err := s.identity(ctx)
	for _, e := range slices.Backward(entries) {
		// A server that has restarted since has other ids.
		if here.descendsFrom(e.Server) || here.Addr == e.Server.Addr {
			return e, nil
		}
	}
	return nil, err
}

func who() string {
	name := "someone"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // the name will do alone
	return cmp.Or(os.Getenv("SUDO_USER"), name) + "@" + host
}
