package model

import (
	"time"
)

// Version is that of the JSON form.
const Version = 1

// Snapshot is everything that keyheat knows about one window of time. Nothing
// changes it once it is made. Its JSON form is a public interface: add fields,
// but never rename or remove one.
type Snapshot struct {
	Version  int            `json:"version"`
	Time     time.Time      `json:"time"`
	Target   string         `json:"target"`
	Topology OptionalString `json:"topology"`
	Window   Window         `json:"window"`
	// Seconds is how much of the window has been watched.
	Seconds Number `json:"seconds"`
	// TrendStepMs is the time that each point of a trend covers.
	TrendStepMs Number `json:"trend_step_ms"`
	// Verdict is the first finding's text, or says that there is none.
	Verdict string `json:"verdict"`
	// WasHot is set if the verdict tells of a moment that the window's means hide.
	WasHot bool `json:"-"`
	// Settled is false in the first moments, before there is anything to judge.
	Settled bool `json:"settled"`
	// Cost is the share of a core that keyheat takes from the node that pays most.
	Cost   Number `json:"cost"`
	Budget Number `json:"budget"`
	// Overrun is set while a node is being repaid, or its last minute is over budget.
	Overrun      bool                `json:"overrun"`
	AgeMs        Number              `json:"age_ms"`
	Sources      []Source            `json:"sources"`
	Nodes        []Node              `json:"nodes"`
	Keys         []Row               `json:"keys"`
	Findings     []Finding           `json:"findings"`
	Degradations []SharedDegradation `json:"limits"`
	// These catch heat that no single key explains. Each is ordered by rate.
	Patterns []Group `json:"patterns"`
	Slots    []Group `json:"slots"`
	Callers  []Group `json:"callers"`
	// Subscribers counts the applications that listen for rules.
	Subscribers Number       `json:"listeners"`
	Rules       []RuleStatus `json:"mitigations"`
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
	Addr      string     `json:"addr"`
	Instances []Instance `json:"senders"`
	BadLines  int64      `json:"bad_lines"`
	// ForeignLines had counts for another Redis, which were left out.
	ForeignLines int64  `json:"foreign_lines"`
	LastError    string `json:"last_error,omitempty"`
}

// Reporting counts the senders that have not fallen silent.
func (t *Tap) Reporting() (count int) {
	for i := range t.Instances {
		if !t.Instances[i].Silent {
			count++
		}
	}
	return count
}

// Instance is one instance of an application, as its latest line shows it.
type Instance struct {
	App    string `json:"app"`
	Name   string `json:"instance"`
	AgeMs  Number `json:"age_ms"`
	Silent bool   `json:"silent"`
	Ops    Number `json:"ops_per_sec"`
	Local  Number `json:"local_per_sec"`
	// Dropped is the commands that it could not report, so far.
	Dropped int64    `json:"dropped"`
	Accepts []string `json:"accepts"`
	// Rules holds the revisions of the rules that it follows.
	Rules    []int64  `json:"rules"`
	Problems []string `json:"problems"`
}

// Node is one server. Nodes are ordered by role, then address.
type Node struct {
	Addr   string         `json:"addr"`
	Label  string         `json:"label"`
	Role   Role           `json:"role"`
	Server OptionalString `json:"server"`
	Up     bool           `json:"up"`
	State  State          `json:"state"`
	// Problem explains a state other than Up.
	Problem string `json:"problem,omitempty"`
	AgeMs   Number `json:"age_ms"`

	Ops            Number `json:"ops_per_sec"`
	CPU            Number `json:"cpu"`
	NetIn          Number `json:"net_in_bytes_per_sec"`
	NetOut         Number `json:"net_out_bytes_per_sec"`
	HitRate        Number `json:"hit_rate"`
	LatencyMs      Number `json:"latency_ms"`
	Clients        Number `json:"clients"`
	MaxClients     Number `json:"max_clients"`
	BlockedClients Number `json:"blocked_clients"`
	DistinctKeys   Number `json:"distinct_keys"`
	Eviction
	Slots int `json:"slot_count,omitempty"`

	NewClients      Number       `json:"new_clients_per_sec"`
	RejectedClients Number       `json:"rejected_clients_per_sec"`
	ErrorRate       Number       `json:"errors_per_sec"`
	Errors          []Rate       `json:"errors"`
	Commands        []Rate       `json:"commands"`
	Log             []LogSummary `json:"log"`

	Replication *Replication `json:"replication,omitempty"`

	// Heat runs from 0 to 1: the node's CPU or its load beside its peers',
	// whichever is more.
	Heat      Number `json:"heat"`
	Skew      Skew   `json:"skew"`
	Skewed    bool   `json:"skewed"`
	Saturated bool   `json:"saturated"`

	Sources []Source `json:"sources"`
	// Blind says why the node's keys cannot be seen.
	Blind         string `json:"blind,omitempty"`
	SampledPerSec Number `json:"sampled_per_sec"`
	// These are the shares of its commands that applications report, and that a capture or a log shows.
	TapCoverage   Number `json:"tap_coverage"`
	InputCoverage Number `json:"input_coverage"`
	Cost          Number `json:"cost"`
	Trend         Trend  `json:"trend"`

	// The rest serves only to make the findings.
	id     string
	mover  SlotMigration
	usage  Usage
	groups [sampledGroupings][]Group
	// neighbours are its busiest slots over a span long enough to hold still.
	neighbours []Group
	// surge is its load over that of a while ago, when it had no churn.
	surge                      Number
	churning, failing, lagging bool
}

// Replication is how a replica keeps up.
type Replication struct {
	Primary  OptionalString `json:"primary"`
	LinkUp   bool           `json:"link_up"`
	Ops      Number         `json:"ops_per_sec"`
	LagMs    Number         `json:"lag_ms"`
	LagBytes Number         `json:"lag_bytes"`
}

// Skew is a node's load over the median of the other nodes of its role.
type Skew struct {
	Ops       Number `json:"ops"`
	CPU       Number `json:"cpu"`
	Bandwidth Number `json:"bandwidth"`
	// Worst is the largest of those whose load is above the idle floor.
	Worst   Number         `json:"worst"`
	WorstOf OptionalString `json:"worst_of"`
}

// NamedShare is a command's or a caller's share of a key's traffic.
type NamedShare struct {
	Name  string `json:"name"`
	Share Number `json:"share"`
}

// SharedDegradation is a limit, named once for all the nodes that have it.
type SharedDegradation struct {
	Degradation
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
