// Package model turns observations into immutable snapshots: rates, the
// leading keys, heat and findings. It knows neither Redis nor the terminal.
package model

import (
	"cmp"
	"hash/maphash"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// Tick is how often nodes are polled and snapshots are worth taking.
const Tick = 250 * time.Millisecond

// MaxKeyBytes is how much of a key's name is kept. A longer key is still counted.
const MaxKeyBytes = 64 << 10

// crowdRows is how many keys are listed of a node that is just one of many.
const crowdRows = 5

// Config is fixed for the life of a model.
type Config struct {
	Target     string
	Thresholds Thresholds
	// Budget is the share of a core that watching may cost a node.
	Budget float64
	// Start is when the first tick falls.
	Start time.Time
}

// Model is safe for concurrent use. Observations of a node that is not a
// member are dropped.
type Model struct {
	config Config
	seed   maphash.Seed

	mu        sync.Mutex
	topology  Word
	limits    []Limit
	nodes     map[string]*node
	merger    merger
	tap       *Tap   // nil if there is none
	input     *Input // nil if there is none
	leases    []Lease
	grouper   *grouper
	rowCount  int   // of the last snapshot
	scan      *Scan // nil until one is asked for
	heartbeat heartbeat
}

// New returns a model with no nodes.
func New(config Config) *Model {
	seed := maphash.MakeSeed()
	return &Model{config: config, seed: seed, nodes: map[string]*node{}, grouper: newGrouper(seed)}
}

// Start is when the first tick falls.
func (m *Model) Start() time.Time { return m.config.Start }

// NextTick returns the first tick after now. Every node is polled on the same
// ticks, so their figures cover the same time.
func (m *Model) NextTick(now time.Time) time.Time {
	return m.config.Start.Add(now.Sub(m.config.Start).Truncate(Tick) + Tick)
}

// NextSnapshot returns when, after now, a snapshot will next be freshest: a
// little after a tick, when the polls are in.
func (m *Model) NextSnapshot(now time.Time) time.Time {
	const pollsTake = 35 * time.Millisecond
	return m.NextTick(now.Add(-pollsTake)).Add(pollsTake)
}

// SetMembers says which nodes there are, and what limits apply to them all.
func (m *Model) SetMembers(topology Word, members []Member, limits []Limit, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.topology, m.limits, m.grouper.cluster = topology, limits, topology == "cluster"
	nodes := make(map[string]*node, len(members))
	for _, member := range members {
		n := m.nodes[member.Addr]
		if n == nil {
			n = newNode(member.Addr, m.grouper, now)
		}
		n.listed = member
		nodes[member.Addr] = n
	}
	m.nodes = nodes
}

func (m *Model) update(addr string, change func(*node)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := m.nodes[addr]; n != nil {
		change(n)
	}
}

// AddBatch counts a batch of commands.
func (m *Model) AddBatch(addr string, batch *Batch) {
	m.update(addr, func(n *node) { n.tally.add(batch, m.seed, n.profiles) })
}

// AddReading records a poll of the node's statistics.
func (m *Model) AddReading(addr string, reading Reading) {
	m.update(addr, func(n *node) {
		n.record(reading)
		if reading.Usage.Seconds > 0 {
			keep := allowance{m.keysPerSlice(), n.scales.heavy}
			if reading.InCrowd {
				keep.keys /= 2
			}
			n.history = append(n.history, n.tally.seal(reading, keep)).compact(m.config.Start, &m.merger, keep)
		}
	})
}

// AddFault records that the node gave no useful answer. The next reading ends it.
func (m *Model) AddFault(addr string, state State, problem string) {
	m.update(addr, func(n *node) { n.fault, n.problem = state, problem })
}

// AddFacts records a probe of a key that KeysToProbe named.
func (m *Model) AddFacts(key Key, facts Facts) {
	m.update(key.Node, func(n *node) {
		if p := n.profiles[keyID(m.seed, []byte(key.Raw), key.DB)]; p != nil {
			p.learn(facts)
		}
	})
}

// KeysToProbe returns up to limit of the node's leading keys whose facts are
// missing or old. The leaders are those of the latest snapshot. The urgent ones
// are those that a finding rests on, or is about to.
func (m *Model) KeysToProbe(addr string, now time.Time, limit int, onlyUrgent bool) (keys []Key) {
	m.update(addr, func(n *node) { keys = n.keysToProbe(now, limit, onlyUrgent) })
	return keys
}

// The nodes share one allowance of memory, so each keeps less in a large cluster.
func (m *Model) keysPerSlice() int  { return min(max(1500/len(m.nodes), 32), 250) }
func (m *Model) groupsPerNode() int { return min(max(400/len(m.nodes), 8), maxGroups) }
func (m *Model) rowsPerNode() int   { return min(max(600/len(m.nodes), 10), 200) }

// estimatedRows gives the nodes that stand out some of the rows that the crowd goes without.
func (m *Model) estimatedRows(n *node) int {
	if n.reading.InCrowd {
		return crowdRows
	}
	return max(m.rowsPerNode(), followedKeys/2)
}

// Snapshot returns the state of the window that ends now. Taking it also moves
// the window's flags on, and chooses the keys whose clients and facts to follow.
func (m *Model) Snapshot(now time.Time, window Window) *Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()

	s := &Snapshot{
		Version: SnapshotVersion, Time: now.UTC().Truncate(time.Millisecond), Window: window,
		Target: m.config.Target, Topology: m.topology, TrendStepMs: millis(window.trendStep(now.Sub(m.config.Start))),
		Budget: Figure(m.config.Budget), Cost: Unknown(), AgeMs: Unknown(),
		Sources: []Source{}, Nodes: make([]Node, 0, len(m.nodes)), Keys: make([]Row, 0, m.rowCount), Limits: []SharedLimit{}, Tap: m.tap,
		Mitigations: []Mitigation{}, Listeners: m.listeners(), Scan: m.scan, Input: m.inputState(window),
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
		s.addLimits([]Limit{{Lost: in.Name, Mend: in.Problem}}, "")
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
		s.Seconds = max(s.Seconds, Figure(n.history.last(window.length()).usage().Seconds), Figure(view.usage.Seconds))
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
	sortLarge(s.Keys, func(r *Row) Figure { return r.Ops })
	if len(s.Keys) > 0 {
		// A fresh poll must not vouch for an old sample.
		s.AgeMs = max(s.AgeMs.Or(0), s.Keys[0].AgeMs)
	}
	s.Settled = window == Whole || min(now.Sub(m.config.Start), now.Sub(m.heartbeat.resumed)) >= time.Second || m.input != nil && m.input.Ended
	s.addMitigations(m.leases, now)
	m.config.Thresholds.judge(s)
	return s
}

// SetListeners says how many applications subscribe to rules on a node.
func (m *Model) SetListeners(addr string, count Figure) {
	m.update(addr, func(n *node) { n.listeners = count })
}

// Listeners counts the applications that listen for rules, on the nodes that say.
func (m *Model) Listeners() Figure {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listeners()
}

func (m *Model) listeners() Figure {
	total := Unknown()
	for _, n := range m.nodes {
		if n.listeners.Known() && n.fault == "" {
			total = total.Or(0) + n.listeners
		}
	}
	return total
}

// addNode appends a node, and keeps the figures that stand for all nodes.
func (s *Snapshot) addNode(view Node, reading Reading) {
	s.Nodes = append(s.Nodes, view)
	s.addLimits(reading.Limits, view.Addr)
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

func (s *Snapshot) addLimits(limits []Limit, addr string) {
	for _, limit := range limits {
		at := slices.IndexFunc(s.Limits, func(shared SharedLimit) bool { return shared.Limit == limit })
		if at < 0 {
			at, s.Limits = len(s.Limits), append(s.Limits, SharedLimit{limit, []string{}})
		}
		if addr != "" {
			s.Limits[at].Nodes = append(s.Limits[at].Nodes, addr)
		}
	}
}

// sortLarge puts the highest first and keeps the order of equals. It moves each item once, as they are large.
func sortLarge[Item any](items []Item, figure func(*Item) Figure) {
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
