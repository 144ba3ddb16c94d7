package model

import (
	"cmp"
	"fmt"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
)

// slowLatency is the round trip from which a node is called slow.
const slowLatency = 150 * time.Millisecond

// node is all that the model holds about one server.
type node struct {
	addr   string
	listed Member
	// awaited is when it joined, or when keyheat last came back from standing still.
	awaited time.Time

	reading Poll
	fault   State
	problem string
	offsets []offset
	// listeners counts the applications that subscribe to rules here.
	listeners Number

	tally     *tally
	history   history
	tapped    tapped
	overheard overheard
	measured  measured
	scales    scales
	logged    []LogEntry
	slots     map[int]SlotLoad
	profiles  profiles
	leaders   []*profile
	latches   latches
}

func newNode(addr string, g *grouper, now time.Time) *node {
	return &node{addr: addr, awaited: now, listeners: Unknown(), tally: newGroupingTally(g), profiles: profiles{}, latches: latches{}}
}

func (n *node) record(reading Poll) {
	if reading.Usage.Seconds == 0 {
		// No total covers these batches, so they cannot be scaled.
		n.tally.reset()
	}
	n.recordOffset(reading)
	n.reading, n.fault, n.problem = reading, "", ""
}

// role prefers the node's own word, which is first to change in a failover.
func (n *node) role() Role {
	if n.fault != "" {
		return cmp.Or(n.listed.Role, n.reading.Role)
	}
	return cmp.Or(n.reading.Role, n.listed.Role)
}

// state needs no word from the source to notice silence, since the source is
// stuck waiting just then.
func (n *node) state(now time.Time) (State, string) {
	r := &n.reading
	heard := r.Time
	if heard.Before(n.awaited) {
		heard = n.awaited
	}
	// A poll can queue behind a burst and a probe, each as slow as itself.
	overdue := now.Sub(heard) > time.Second+r.Interval+4*r.Latency
	switch {
	case n.fault != "":
		return n.fault, n.problem
	case overdue:
		return Stalled, fmt.Sprintf("%s has not answered for %s", n.addr, units.Duration(now.Sub(heard)))
	case r.Time.Before(n.awaited):
		return Connecting, n.addr + " has not answered yet"
	}
	slow := r.Latency >= slowLatency
	if n.latches.hold(latch{flag: slowFlag}, slow, slow, now) {
		return Slow, fmt.Sprintf("%s is slow: it took %s to answer", n.addr, units.Duration(n.history.slowest(r.Latency)))
	}
	return Up, ""
}

// view fills in what needs no other node. A node that does not answer has
// unknown figures: its last ones could pass for calm.
func (n *node) view(now time.Time, window Window, start time.Time) Node {
	unknown, r := Unknown(), &n.reading
	v := Node{
		Addr: n.addr, Role: n.role(), Server: OptionalString(r.Server), Sources: []Source{}, AgeMs: unknown,
		LatencyMs: unknown, Clients: unknown, MaxClients: unknown, BlockedClients: unknown,
		Eviction: Eviction{unknown, unknown, unknown, unknown, ""}, DistinctKeys: unknown, SampledPerSec: unknown, TapCoverage: unknown, InputCoverage: unknown,
		id: n.listed.ID, mover: r.SlotMigration, Slots: n.listed.Slots,
	}
	v.State, v.Problem = n.state(now)
	v.Up = v.State == Up || v.State == Slow
	if !r.Time.IsZero() {
		v.AgeMs = millis(now.Sub(r.Time))
	}

	var parts span
	totals, overheard := n.history, r.Indirect && len(n.history) == 0
	if overheard {
		totals = n.overheard.history
	}
	if v.Up {
		// After a restart or an outage, the newest slices are not live.
		if window != Live || r.Usage.Seconds > 0 || overheard {
			parts = totals.last(window.length())
		}
		if v.Sources, v.Blind = append(v.Sources, r.Sources...), r.Blind; r.Latency > 0 {
			v.LatencyMs = millis(r.Latency)
		}
	}
	if v.Up && !r.Indirect {
		v.Clients, v.BlockedClients = Number(r.Clients), Number(r.BlockedClients)
		v.Eviction = r.Eviction
		if r.MaxClients > 0 {
			v.MaxClients = Number(r.MaxClients)
		}
	}
	usage := parts.usage()
	v.Ops = ratio(usage.Ops, usage.Seconds)
	v.CPU = min(ratio(usage.CPU, usage.Seconds), 1)
	v.NetIn, v.NetOut = ratio(usage.NetIn, usage.Seconds), ratio(usage.NetOut, usage.Seconds)
	v.HitRate = ratio(usage.Hits, usage.Hits+usage.Misses)
	n.addEvidence(&v, parts, now, window)

	// The floor keeps the one-off cost of connecting from reading as a rate.
	if minute := totals.last(time.Minute).usage(); minute.Seconds > 0 {
		v.Cost = ratio(minute.Cost, max(minute.Seconds, 3))
	} else {
		v.Cost = unknown
	}
	v.Trend = totals.trendCells(now, start, window).nodeTrend()
	return v
}
