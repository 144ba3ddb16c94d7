package engine

import (
	"context"
	"slices"
)

// listeners is the parts of an engine that the control channel's messages are for, or that it reports on.
type listeners struct {
	rules       *Rules
	writes      *Writes
	reporter    *Reporter
	invalidator *invalidator
	tracker     *tracker
}

// groupFollowers runs the rule pollers and the control channel of each group of servers. A ring's groups come and go.
type groupFollowers struct {
	*shared
	listeners listeners
	// stops ends the goroutines of each group, by its ID.
	stops map[string]context.CancelFunc
}

func (f *groupFollowers) update() {
	groups := f.servers.Groups()
	for id, stop := range f.stops {
		if !slices.ContainsFunc(groups, func(g Group) bool { return g.ID == id }) {
			stop()
			delete(f.stops, id)
		}
	}
	if f.stops == nil {
		f.stops = map[string]context.CancelFunc{}
	}
	for _, g := range groups {
		if f.stops[g.ID] == nil {
			ctx, stop := context.WithCancel(f.tasks.ctx)
			f.stops[g.ID] = stop
			f.follow(ctx, g)
		}
	}
}

func (f *groupFollowers) follow(ctx context.Context, g Group) {
	control := newControlChannel(f.shared, f.listeners, g)
	// Each rule hash has a goroutine, since any of them may be on the node that is stuck.
	for hash := range g.RuleHashes {
		if len(f.config.Accept) > 0 {
			poller := newRulePoller(f.shared, f.listeners.rules, g, f.config.Prefix.Hash(hash))
			control.pollers = append(control.pollers, poller)
			f.tasks.Go(func() { poller.run(ctx) })
		}
	}
	f.tasks.Go(func() { control.run(ctx) })
	f.tasks.Go(func() { control.publishLines(ctx) })
}
