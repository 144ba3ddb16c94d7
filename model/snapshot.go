package model

import (
	"time"
)

// SnapshotVersion is that of the JSON form.
const SnapshotVersion = 1

// Snapshot is everything that keyheat knows about one window of time. Nothing
// changes it once it is made. Its JSON form is a public interface: add fields,
// but never rename or remove one.
type Snapshot struct {
	Version  int       `json:"version"`
	Time     time.Time `json:"time"`
	Target   string    `json:"target"`
	Topology Word      `json:"topology"`
	Window   Window    `json:"window"`
	// Seconds is how much of the window has been watched.
	Seconds Figure `json:"seconds"`
	// TrendStepMs is the time that each point of a trend covers.
	TrendStepMs Figure `json:"trend_step_ms"`
	// Verdict is the first finding's text, or says that there is none.
	Verdict string `json:"verdict"`
	// WasHot is set if the verdict tells of a moment that the window's means hide.
	WasHot bool `json:"-"`
	// Settled is false in the first moments, before there is anything to judge.
	Settled bool `json:"settled"`
	// Cost is the share of a core that keyheat takes from the node that pays most.
	Cost   Figure `json:"cost"`
	Budget Figure `json:"budget"`
	// Overrun is set while a node is being repaid, or its last minute is over budget.
	Overrun  bool          `json:"overrun"`
	AgeMs    Figure        `json:"age_ms"`
	Sources  []Source      `json:"sources"`
	Nodes    []Node        `json:"nodes"`
	Keys     []Row         `json:"keys"`
	Findings []Finding     `json:"findings"`
	Limits   []SharedLimit `json:"limits"`
	// These catch heat that no single key explains. Each is ordered by rate.
	Patterns []Group `json:"patterns"`
	Slots    []Group `json:"slots"`
	Callers  []Group `json:"callers"`
	// Listeners counts the applications that listen for rules.
	Listeners   Figure       `json:"listeners"`
	Mitigations []Mitigation `json:"mitigations"`
	// Tap is nil if there is none.
	Tap *Tap `json:"tap,omitempty"`
	// Input is nil without a capture or a log.
	Input *Input `json:"input,omitempty"`
	// Scan is nil unless one of the LFU counters was asked for.
	Scan *Scan `json:"lfu_scan,omitempty"`
	// Events are those since the snapshot before. A timeline adds them.
	Events []Event `json:"events,omitempty"`
}

// Tap is the state of the tap.
type Tap struct {
	Addr     string   `json:"addr"`
	Senders  []Sender `json:"senders"`
	BadLines int64    `json:"bad_lines"`
	// ForeignLines had counts for another Redis, which were left out.
	ForeignLines int64  `json:"foreign_lines"`
	LastError    string `json:"last_error,omitempty"`
}

// Reporting counts the senders that have not fallen silent.
func (t *Tap) Reporting() (count int) {
	for i := range t.Senders {
		if !t.Senders[i].Silent {
			count++
		}
	}
	return count
}

// Sender is one instance of an application, as its latest line shows it.
type Sender struct {
	App      string `json:"app"`
	Instance string `json:"instance"`
	AgeMs    Figure `json:"age_ms"`
	Silent   bool   `json:"silent"`
	Ops      Figure `json:"ops_per_sec"`
	Local    Figure `json:"local_per_sec"`
	// Dropped is the commands that it could not report, so far.
	Dropped int64    `json:"dropped"`
	Accepts []string `json:"accepts"`
	// Rules holds the revisions of the rules that it follows.
	Rules    []int64  `json:"rules"`
	Problems []string `json:"problems"`
}

// Node is one server. Nodes are ordered by role, then address.
type Node struct {
	Addr   string `json:"addr"`
	Label  string `json:"label"`
	Role   Role   `json:"role"`
	Server Word   `json:"server"`
	Up     bool   `json:"up"`
	State  State  `json:"state"`
	// Problem explains a state other than Up.
	Problem string `json:"problem,omitempty"`
	AgeMs   Figure `json:"age_ms"`

	Ops            Figure `json:"ops_per_sec"`
	CPU            Figure `json:"cpu"`
	NetIn          Figure `json:"net_in_bytes_per_sec"`
	NetOut         Figure `json:"net_out_bytes_per_sec"`
	HitRate        Figure `json:"hit_rate"`
	LatencyMs      Figure `json:"latency_ms"`
	Clients        Figure `json:"clients"`
	MaxClients     Figure `json:"max_clients"`
	BlockedClients Figure `json:"blocked_clients"`
	DistinctKeys   Figure `json:"distinct_keys"`
	Eviction
	Slots int `json:"slot_count,omitempty"`

	NewClients Figure       `json:"new_clients_per_sec"`
	TurnedAway Figure       `json:"rejected_clients_per_sec"`
	ErrorRate  Figure       `json:"errors_per_sec"`
	Errors     []Rate       `json:"errors"`
	Commands   []Rate       `json:"commands"`
	Log        []LogSummary `json:"log"`

	Replication *Replication `json:"replication,omitempty"`

	// Heat runs from 0 to 1: the node's CPU or its load beside its peers',
	// whichever is more.
	Heat      Figure `json:"heat"`
	Skew      Skew   `json:"skew"`
	Skewed    bool   `json:"skewed"`
	Saturated bool   `json:"saturated"`

	Sources []Source `json:"sources"`
	// Blind says why the node's keys cannot be seen.
	Blind         string `json:"blind,omitempty"`
	SampledPerSec Figure `json:"sampled_per_sec"`
	// These are the shares of its commands that applications report, and that a capture or a log shows.
	TapCoverage   Figure `json:"tap_coverage"`
	InputCoverage Figure `json:"input_coverage"`
	Cost          Figure `json:"cost"`
	Trend         Trend  `json:"trend"`

	// The rest serves only to make the findings.
	id     string
	mover  Mover
	usage  Usage
	groups [sampledGroupings][]Group
	// neighbours are its busiest slots over a span long enough to hold still.
	neighbours []Group
	// surge is its load over that of a while ago, when it had no churn.
	surge                      Figure
	churning, failing, lagging bool
}

// Replication is how a replica keeps up.
type Replication struct {
	Primary  Word   `json:"primary"`
	LinkUp   bool   `json:"link_up"`
	Ops      Figure `json:"ops_per_sec"`
	LagMs    Figure `json:"lag_ms"`
	LagBytes Figure `json:"lag_bytes"`
}

// Skew is a node's load over the median of the other nodes of its role.
type Skew struct {
	Ops       Figure `json:"ops"`
	CPU       Figure `json:"cpu"`
	Bandwidth Figure `json:"bandwidth"`
	// Worst is the largest of those whose load is above the idle floor.
	Worst   Figure `json:"worst"`
	WorstOf Word   `json:"worst_of"`
}

// Part is a command's or a caller's share of a key's traffic.
type Part struct {
	Name  string `json:"name"`
	Share Figure `json:"share"`
}

// SharedLimit is a limit, named once for all the nodes that have it.
type SharedLimit struct {
	Limit
	Nodes []string `json:"nodes"`
}

// Node returns the node at addr, or nil.
func (s *Snapshot) Node(addr string) *Node {
	for i := range s.Nodes {
		if s.Nodes[i].Addr == addr {
			return &s.Nodes[i]
		}
	}
	return nil
}
