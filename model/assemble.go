package model

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"time"
)

// Snapshot returns the state of the window that ends now. Taking it also moves
// the window's flags on, and chooses the keys whose clients and facts to follow.
func (m *Model) Snapshot(now time.Time, window Window) *Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()

	s := &Snapshot{
		Version: Version, Time: now.UTC().Truncate(time.Millisecond), Window: window,
		Target: m.config.Target, Topology: m.topology, TrendStepMs: millis(window.trendStep(now.Sub(m.config.Start))),
		Budget: Number(m.config.Budget), Cost: Unknown(), AgeMs: Unknown(),
		Sources: []Source{}, Nodes: make([]Node, 0, len(m.nodes)), Keys: make([]Row, 0, m.rowCount), Degradations: []SharedDegradation{}, Tap: m.tap,
		Rules: []RuleStatus{}, Subscribers: m.listeners(), Scan: m.scan, Input: m.inputState(window),
	}
	m.grouper.age(now)
	m.heartbeat.check(now)
	if m.tap != nil {
		s.Sources = append(s.Sources, TapSource)
	}
	nodes := slices.SortedFunc(maps.Values(m.nodes), func(a, b *node) int {
		// Comparing lengths first puts 10.0.0.9 before 10.0.0.10.
		return cmp.Or(cmp.Compare(a.role(), b.role()), len(a.addr)-len(b.addr), cmp.Compare(a.addr, b.addr))
	})
	s.addLimits(m.limits, "")
	if in := m.input; in != nil && in.Problem != "" {
		s.addLimits([]Degradation{{Effect: in.Name, Fix: in.Problem}}, "")
	}
	for _, n := range nodes {
		if m.heartbeat.resumed.After(n.awaited) {
			n.awaited = m.heartbeat.resumed
		}
		view := n.view(now, window, m.config.Start)
		view.Replication = n.replication(nodes, &view, window)
		sample := m.sampleOf(n, &view, now, window)
		rows := m.rows(n, sample, &view, now, window)
		m.addGroups(n, sample, rows, &view, now, window)
		s.Keys = append(s.Keys, rows...)
		s.addNode(view, n.reading)
		s.Overrun = s.Overrun || n.history.last(time.Minute).usage().Cost > m.config.Budget*time.Minute.Seconds()
		s.Seconds = max(s.Seconds, Number(n.history.last(window.length()).usage().Seconds), Number(view.usage.Seconds))
	}
	m.rowCount = len(s.Keys)
	slices.Sort(s.Sources)
	label(s.Nodes)
	measureHeat(s.Nodes)
	s.gatherGroups(m.grouper, now)
	for i, n := range nodes {
		m.config.Thresholds.flagNode(&s.Nodes[i], n.latches, now, window)
		n.latches.expire(now)
	}
	sortLarge(s.Keys, func(r *Row) Number { return r.Ops })
	if len(s.Keys) > 0 {
		// A fresh poll must not vouch for an old sample.
		s.AgeMs = max(s.AgeMs.Or(0), s.Keys[0].AgeMs)
	}
	s.Settled = window == Whole || min(now.Sub(m.config.Start), now.Sub(m.heartbeat.resumed)) >= time.Second || m.input != nil && m.input.Ended
	s.addMitigations(m.leases, now)
	m.config.Thresholds.judge(s)
	return s
}

// addNode appends a node, and keeps the figures that stand for all nodes.
func (s *Snapshot) addNode(view Node, reading Poll) {
	s.Nodes = append(s.Nodes, view)
	s.addLimits(reading.Degradations, view.Addr)
	for _, source := range view.Sources {
		if !slices.Contains(s.Sources, source) {
			s.Sources = append(s.Sources, source)
		}
	}
	if view.Cost.Known() {
		s.Cost = max(view.Cost, s.Cost.Or(0))
	}
	if view.AgeMs.Known() {
		s.AgeMs = min(view.AgeMs, s.AgeMs.Or(view.AgeMs))
	}
	s.Overrun = s.Overrun || view.Up && reading.Throttled
}

func (s *Snapshot) addLimits(limits []Degradation, addr string) {
	for _, limit := range limits {
		at := slices.IndexFunc(s.Degradations, func(shared SharedDegradation) bool { return shared.Degradation == limit })
		if at < 0 {
			at, s.Degradations = len(s.Degradations), append(s.Degradations, SharedDegradation{limit, []string{}})
		}
		if addr != "" {
			s.Degradations[at].Nodes = append(s.Degradations[at].Nodes, addr)
		}
	}
}

// sortLarge puts the highest first and keeps the order of equals. It moves each item once, as they are large.
func sortLarge[Item any](items []Item, figure func(*Item) Number) {
	from := make([]int, len(items))
	for i := range from {
		from[i] = i
	}
	slices.SortFunc(from, func(a, b int) int { return cmp.Or(cmp.Compare(figure(&items[b]), figure(&items[a])), a-b) })
	for first := range from {
		held, at := items[first], first
		for from[at] != first && from[at] != at {
			next := from[at]
			items[at], from[at], at = items[next], at, next
		}
		items[at], from[at] = held, at
	}
}

// label shortens the addresses to their ports when several nodes share one host.
func label(nodes []Node) {
	hosts := map[string]bool{}
	for _, n := range nodes {
		host, _, _ := net.SplitHostPort(n.Addr)
		hosts[host] = true
	}
	for i := range nodes {
		nodes[i].Label = nodes[i].Addr
		if _, port, err := net.SplitHostPort(nodes[i].Addr); err == nil && len(hosts) == 1 && len(nodes) > 1 {
			nodes[i].Label = ":" + port
		}
	}
}
