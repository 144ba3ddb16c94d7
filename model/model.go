// Package model turns observations into immutable snapshots: rates, the
// leading keys, heat and findings. It knows neither Redis nor the terminal.
package model

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
)

// Tick is how often nodes are polled and snapshots are worth taking.
const Tick = 250 * time.Millisecond

// MaxKeyBytes is how much of a key's name is kept. A longer key is still counted.
const MaxKeyBytes = escape.MaxKeyBytes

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
	topology  OptionalString
	limits    []Degradation
	nodes     map[string]*node
	merger    merger
	tap       *Tap   // nil if there is none
	input     *Input // nil if there is none
	leases    []ActiveRule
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
func (m *Model) SetMembers(topology OptionalString, members []Member, limits []Degradation, now time.Time) {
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

// AddPoll records a poll of the node's statistics.
func (m *Model) AddPoll(addr string, reading Poll) {
	m.update(addr, func(n *node) {
		n.record(reading)
		if reading.Usage.Seconds > 0 {
			keep := allowance{m.keysPerSlice(), n.scales.heavy}
			if reading.LowPriority {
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

// AddKeyInfo records a probe of a key that KeysToProbe named.
func (m *Model) AddKeyInfo(key Key, facts KeyInfo) {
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
func (m *Model) keysPerSlice() int  { return m.shareOf(1500, 32, 250) }
func (m *Model) groupsPerNode() int { return m.shareOf(400, 8, maxGroups) }
func (m *Model) rowsPerNode() int   { return m.shareOf(600, 10, 200) }

func (m *Model) shareOf(total, least, most int) int {
	return min(max(total/max(len(m.nodes), 1), least), most)
}

// estimatedRows gives the nodes that stand out some of the rows that the crowd goes without.
func (m *Model) estimatedRows(n *node) int {
	if n.reading.LowPriority {
		return crowdRows
	}
	return max(m.rowsPerNode(), followedKeys/2)
}

// SetSubscribers says how many applications subscribe to rules on a node.
func (m *Model) SetSubscribers(addr string, count Number) {
	m.update(addr, func(n *node) { n.listeners = count })
}

// Subscribers counts the applications that listen for rules, on the nodes that say.
func (m *Model) Subscribers() Number {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listeners()
}

func (m *Model) listeners() Number {
	total := Unknown()
	for _, n := range m.nodes {
		if n.listeners.Known() && n.fault == "" {
			total = total.Or(0) + n.listeners
		}
	}
	return total
}
