// Package sources watches the nodes of a target, and tells the model what it
// sees. Each node has a goroutine of its own, so that none can delay another.
package sources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/topology"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/lfu"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/logfile"
	"github.com/keyheat/keyheat/sources/passive"
	"github.com/keyheat/keyheat/sources/sample"
	"github.com/keyheat/keyheat/sources/tap"
)

const (
	// firstAnswerWithin leaves time to report a wrong address within three seconds.
	firstAnswerWithin = 2500 * time.Millisecond
	retryFaulty       = time.Second
)

// Options are the user's choices.
type Options struct {
	// Sources lists the ways to see traffic. Node statistics are always on.
	Sources []snapshot.Source
	// Chosen is set if the user listed them, and so wants to hear of one that a server lacks.
	Chosen bool
	// NoMonitor says who forbids MONITOR, if anyone does.
	NoMonitor string
	// Scanner takes requests for a scan of the LFU counters. It is nil without that source.
	Scanner *lfu.Scanner
	// Budget is the share of a core that watching may cost each node.
	Budget float64
	Sample sample.Options
	Tap    tap.Options
	// Interface is the capture's.
	Interface string
	Log       logfile.Options
	// Patient waits for an address that takes the connection and says nothing,
	// instead of calling it wrong.
	Patient bool
	// ReadOnly publishes nothing, unless the tap is over Pub/Sub.
	ReadOnly bool
}

func (o *Options) uses(source snapshot.Source) bool {
	return slices.Contains(o.Sources, source) && (source != snapshot.Sample || o.NoMonitor == "")
}

// Watch feeds m until ctx ends, and then returns nil. It returns an error
// only if the target is wrong from the start. Once it is plain that it is not,
// Watch calls started.
func Watch(ctx context.Context, t *target.Target, m *model.Model, options Options, started func()) (err error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	// The target stands for its cluster until that is known, since a capture or a tap may count at once.
	m.SetMembers("", []model.Member{{Addr: t.Addr}}, nil, time.Now())
	shared := &fleet{target: t, model: m, options: options, leases: leases{book: rule.Book{}}}
	if t.Behind.Given() {
		shared.places = passive.NewBackendMap()
	}
	places := &locator{seed: t.Addr, behind: shared.places}
	if err := shared.openInput(ctx, places, &running); err != nil {
		return err
	}
	if options.Tap.Wanted() {
		if shared.tap, err = tap.Open(options.Tap, m, places, t.DB); err == nil {
			running.Go(func() { shared.tap.Run(ctx) })
		} else if !options.Tap.IfFree {
			return err
		}
	}
	roster, err := discover(ctx, t, m, options.Patient, sync.OnceFunc(started))
	if roster == nil {
		return err
	}
	shared.roster = roster
	places.roster.Store(roster)
	running.Go(func() { roster.FollowSentinels(ctx) })
	if kind, _ := roster.Members(); kind == topology.Proxy {
		running.Go(func() { shared.watchProxy(ctx) })
	} else if options.Tap.PubSub {
		running.Go(func() { shared.listenOverPubSub(ctx) })
	} else if !options.ReadOnly {
		running.Go(func() { shared.callRolls(ctx) })
	}

	watched := map[string]context.CancelFunc{}
	for {
		kind, members := roster.Members()
		m.SetMembers(snapshot.OptionalString(kind), modelMembers(members), limitsOf(roster, len(members)), time.Now())
		shared.tellLeases(time.Now())
		shared.aimCapture(ctx, members)
		members = slices.DeleteFunc(members, func(member topology.Member) bool { return member.Proxy || member.Unaddressed })
		options.Scanner.Tell(m, modelMembers(members))

		previous := watched
		watched = make(map[string]context.CancelFunc, len(members))
		for _, member := range members {
			if watched[member.Addr] = previous[member.Addr]; watched[member.Addr] == nil {
				nodeCtx, stop := context.WithCancel(ctx)
				watched[member.Addr] = stop
				running.Go(func() { shared.watchNode(nodeCtx, member.Addr) })
			}
			delete(previous, member.Addr)
		}
		for _, stop := range previous {
			stop()
		}
		// Just before a snapshot, so that it shows what the last polls found.
		if !sleepUntil(ctx, m.NextTick(time.Now()).Add(20*time.Millisecond)) {
			return nil
		}
	}
}

var clusterFeature = link.Feature{Command: "CLUSTER NODES", Effect: "other shards are not seen", ACL: "+cluster|nodes"}

func limitsOf(roster *topology.Topology, members int) (limits []snapshot.Degradation) {
	if roster.ClusterRefusal != nil {
		limits = append(limits, clusterFeature.Degradation(roster.ClusterRefusal))
	}
	if members >= topology.MaxMembers {
		limits = append(limits, snapshot.Degradation{Effect: fmt.Sprintf("nodes past the first %d are not watched", topology.MaxMembers), Fix: "capture packets on their hosts"})
	}
	return limits
}

// discover keeps trying an address whose server is in trouble, and shows it
// as such meanwhile. It returns neither roster nor error if ctx ends.
func discover(ctx context.Context, t *target.Target, m *model.Model, patient bool, started func()) (*topology.Topology, error) {
	troubles := []target.Cause{target.Busy, target.Loading, target.Full}
	if patient {
		troubles = append(troubles, target.Silent)
	}
	for first, timeout := true, firstAnswerWithin; ; first, timeout = false, 2*target.ReplyTimeout {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		roster, err := topology.Discover(attempt, t)
		cancel()
		fault, failed := errors.AsType[*target.Fault](err)
		switch {
		case ctx.Err() != nil:
			return nil, nil
		case failed && first && !slices.Contains(troubles, fault.Cause):
			return nil, fault
		case !failed:
			started()
			return roster, nil
		}
		m.AddFault(t.Addr, states[fault.Cause], fault.Text)
		started()
		if !sleepUntil(ctx, time.Now().Add(retryFaulty)) {
			return nil, nil
		}
	}
}

var states = map[target.Cause]snapshot.State{
	target.Down: snapshot.Down, target.Unreachable: snapshot.Unreachable, target.Rejected: snapshot.Rejected,
	target.Silent: snapshot.Stalled, target.NoHandshake: snapshot.Stalled,
	target.Busy: snapshot.Busy, target.Loading: snapshot.Loading, target.Full: snapshot.Full,
}

func modelMembers(members []topology.Member) []model.Member {
	converted := make([]model.Member, len(members))
	for i, member := range members {
		converted[i] = model.Member{Addr: member.Addr, Role: role(member.Replica), ID: member.ID, Slots: member.Slots}
		if member.Proxy {
			converted[i].Role = snapshot.Proxy
		}
	}
	return converted
}

func role(replica bool) snapshot.Role {
	if replica {
		return snapshot.Replica
	}
	return snapshot.Primary
}

// sleepUntil reports whether the time came before ctx ended.
func sleepUntil(ctx context.Context, when time.Time) bool {
	timer := time.NewTimer(time.Until(when))
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
