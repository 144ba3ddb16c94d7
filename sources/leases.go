package sources

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	callRollEvery = 5 * time.Second
	// A large fleet is asked less often, so that it answers at most 50 times a second.
	timePerAnswer = 20 * time.Millisecond
)

// leases gathers the rules that the nodes' readers find, and who follows them.
type leases struct {
	mu    sync.Mutex
	book  rule.Book
	dirty bool
	// ahead is the servers' clock less this machine's.
	ahead time.Duration
	// standing is the model's too, so it is replaced and never changed.
	standing []snapshot.ActiveRule
	told     time.Time

	// answers are to a roll call that was made while the revisions in asked stood.
	answers   []*tapline.Line
	asked     []int64
	listeners int
}

func (l *leases) setClock(ahead time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ahead = ahead
}

// read takes a home's fields and values in turn.
func (l *leases) read(fields []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for at := 1; at < len(fields); at += 2 {
		l.book.Read(fields[at])
	}
	l.dirty = true
}

// tellLeases passes the rules on to the model, at once if there is news.
func (f *fleet) tellLeases(now time.Time) {
	l := &f.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.dirty && now.Sub(l.told) < time.Second {
		return
	}
	l.standing, l.dirty, l.told = nil, false, now
	for _, rules := range l.book.InForce(now.Add(l.ahead).UnixMilli()) {
		lease := snapshot.NewActiveRule(rules, f.roster.PrimaryOf, now, l.ahead)
		if slices.Contains(l.asked, lease.Rev) {
			lease.Following = snapshot.Number(statuspoll.Following(l.answers, lease.Rev))
			lease.Instances = snapshot.Number(max(l.listeners, len(l.answers)))
		}
		l.standing = append(l.standing, lease)
	}
	f.model.SetRules(l.standing)
}

// toAskAbout lists the revisions that applications should follow, and whether one is new.
func (l *leases) toAskAbout() (revs []int64, news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lease := range l.standing {
		if lease.Kind != rule.Kept {
			revs, news = append(revs, lease.Rev), news || !slices.Contains(l.asked, lease.Rev)
		}
	}
	return revs, news
}

// callRolls asks the applications which rules they follow, while any stands.
func (f *fleet) callRolls(ctx context.Context) {
	var (
		earliest, due time.Time
		turn          int
	)
	for sleepUntil(ctx, time.Now().Add(clock.Tick)) {
		revs, news := f.leases.toAskAbout()
		listeners, primaries := f.model.Subscribers(), f.roster.Primaries()
		if len(revs) == 0 || !listeners.Known() || len(primaries) == 0 || time.Now().Before(earliest) || !news && time.Now().Before(due) {
			continue
		}
		answers, err := f.callRoll(ctx, primaries[turn%len(primaries)], int(listeners))
		earliest, due = time.Now().Add(max(time.Duration(listeners)*timePerAnswer, retryFaulty)), time.Now().Add(callRollEvery)
		if err != nil {
			if turn, revs = turn+1, nil; target.Forbidden(err) {
				earliest = time.Now().Add(time.Minute)
			}
		}
		l := &f.leases
		l.mu.Lock()
		l.answers, l.asked, l.listeners, l.dirty = answers, revs, int(listeners), true
		l.mu.Unlock()
	}
}

func (f *fleet) callRoll(ctx context.Context, addr string, listeners int) ([]*tapline.Line, error) {
	if listeners == 0 {
		return nil, nil
	}
	client := redis.NewClient(f.target.ClientOptions(addr, f.target.Login))
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	return statuspoll.Run(ctx, client, f.options.Tap.Prefix, listeners)
}
