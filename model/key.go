package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/keyheat/keyheat/internal/base/escape"
)

// Key is one key in one database on one node.
type Key struct {
	Text string  `json:"key"`
	Raw  RawName `json:"key_base64"`
	DB   int     `json:"db"`
	Node string  `json:"node"`
}

func newKey(name string, db int, node string) Key {
	return Key{Text: escape.Key(name), Raw: RawName(name), DB: db, Node: node}
}

// Display is the name for people, to whom the empty name would be invisible.
func (k Key) Display() string {
	if k.Text == "" {
		return `""`
	}
	return k.Text
}

// SameKey reports whether the two differ at most in their node.
func (k Key) SameKey(other Key) bool { return k.Raw == other.Raw && k.DB == other.DB }

// Row is a key's load. Rows are ordered by rate.
type Row struct {
	Key
	// Truncated is set when the name is only the first MaxKeyBytes of the key.
	Truncated bool `json:"truncated,omitempty"`
	// CopyOf is set in a copy or a part that keyheat made, which is never hot itself.
	CopyOf *Key `json:"copy_of,omitempty"`

	Ops     Number `json:"ops_per_sec"`
	OpsLow  Number `json:"ops_per_sec_low"`
	OpsHigh Number `json:"ops_per_sec_high"`
	Source  Source `json:"source"`
	AgeMs   Number `json:"age_ms"`
	Share   Number `json:"share"`
	Hot     bool   `json:"hot"`

	WriteFraction  Number `json:"write_fraction"`
	ScriptFraction Number `json:"script_fraction"`
	Reads          Number `json:"reads_per_sec"`
	Writes         Number `json:"writes_per_sec"`
	Bandwidth      Number `json:"bytes_per_sec"`
	// CPU is the share of a core that goes on running its commands, their network traffic aside.
	CPU     Number  `json:"cpu"`
	Derived Derived `json:"derived"`

	Pattern string `json:"pattern"`
	// Slot is nil outside a cluster.
	Slot *int `json:"slot"`

	Commands        []NamedShare `json:"commands"`
	Callers         []NamedShare `json:"top_clients"`
	DistinctClients Number       `json:"distinct_clients"`
	// SeenFrom is one of its callers, which is known even of a rare key.
	SeenFrom OptionalString `json:"seen_from"`
	Scripts  []NamedShare   `json:"scripts"`
	Log      []LogSummary   `json:"log,omitempty"`
	// TypedFraction is the part that comes through the library's Counter or Stock. Beside any, Outsiders has the other callers.
	TypedFraction  Number       `json:"typed_fraction"`
	UntypedCallers []NamedShare `json:"untyped_clients,omitempty"`
	// PipelinedFraction is the part that came together with its connection's command before.
	PipelinedFraction Number `json:"pipelined_fraction"`

	// Only a capture or a log knows these. The first three are totals over the window.
	Count         Number `json:"count"`
	BytesIn       Number `json:"request_bytes"`
	BytesOut      Number `json:"reply_bytes"`
	ErrorFraction Number `json:"error_fraction"`
	LatencyMs     Number `json:"latency_ms"`
	SlowestMs     Number `json:"slowest_ms"`
	// They and the tap know this.
	MissFraction Number `json:"miss_fraction"`

	// Only the tap knows these. Local and Shed are reads that never reached the server.
	TapOps    Number       `json:"tap_ops_per_sec"`
	Local     Number       `json:"local_per_sec"`
	Shed      Number       `json:"shed_per_sec"`
	Apps      []NamedShare `json:"apps"`
	Instances []NamedShare `json:"instances"`

	Type   OptionalString `json:"type"`
	Size   Number         `json:"size_bytes"`
	Memory Number         `json:"memory_bytes"`
	Length Number         `json:"length"`
	TTLMs  Number         `json:"ttl_ms"`
	// LFU is the eviction policy's logarithmic counter: history, and no rate.
	LFU Number `json:"lfu_counter"`

	Trend Trend `json:"trend"`

	// The rest serves only to make the findings.
	life life
	// leansToWrites is the best guess, where the mix may be unknown.
	leansToWrites bool
	// pending is set while its flag waits for its first probe, or for a fuller sample.
	pending bool
}

// Derived marks the figures that no source measures, and that are worked out from others.
type Derived struct {
	Ops       bool `json:"ops_per_sec"`
	Bandwidth bool `json:"bytes_per_sec"`
	CPU       bool `json:"cpu"`
	Size      bool `json:"size_bytes"`
}

// UnknownRow is the row of a key that a snapshot does not list: all is unknown.
func UnknownRow(key Key) *Row {
	u := Unknown()
	row := &Row{
		Key: key, Ops: u, OpsLow: u, OpsHigh: u, AgeMs: u, Share: u,
		WriteFraction: u, ScriptFraction: u, Reads: u, Writes: u, Bandwidth: u,
		Callers: []NamedShare{}, DistinctClients: u, Size: u, Memory: u, Length: u, TTLMs: u,
		TapOps: u, Local: u, Shed: u, MissFraction: u, Apps: []NamedShare{}, Instances: []NamedShare{},
		Count: u, BytesIn: u, BytesOut: u, ErrorFraction: u, LatencyMs: u, SlowestMs: u,
		CPU: u, LFU: u, TypedFraction: u, PipelinedFraction: u, Commands: []NamedShare{}, Scripts: []NamedShare{},
	}
	for at := range row.Trend {
		row.Trend[at] = u
	}
	return row
}

// UnmarshalJSON leaves unknown the figures that an older keyheat did not write.
func (r *Row) UnmarshalJSON(text []byte) error {
	type plain Row
	*r = *UnknownRow(Key{})
	return json.Unmarshal(text, (*plain)(r))
}

// Original is the row's key, or the one that it is a copy of.
func (r *Row) Original() Key {
	if r.CopyOf != nil {
		return *r.CopyOf
	}
	return r.Key
}

// IsCounter reports whether the key is mostly added to through the library's Counter, whose script follows a merge rule.
func (r *Row) IsCounter() bool {
	return r.TypedFraction >= 0.5 && len(r.Commands) > 0 && r.Commands[0].Name == "INCRBY"
}

// UntypedCallerNames lists the callers that were seen not to use the library's Counter or Stock.
func (r *Row) UntypedCallerNames() (names []string) {
	parts := r.UntypedCallers
	switch onlyProbes := len(r.Commands) > 0 && !slices.ContainsFunc(r.Commands, func(c NamedShare) bool { return !isProbe(strings.ToUpper(c.Name)) }); {
	case r.TypedFraction > 0 || onlyProbes:
	case r.TypedFraction == 0:
		parts = r.Callers
	case r.ScriptFraction < 1:
		// Its callers have not been followed yet, or only the tap knows them.
		if parts = r.Instances; len(parts) == 0 {
			return []string{cmp.Or(string(r.SeenFrom), "callers that have no name yet")}
		}
	}
	for _, p := range parts {
		names = append(names, p.Name)
	}
	return names
}

// Stale reports whether the row rests on a sample from some seconds ago.
func (r *Row) Stale() bool { return r.AgeMs > 3000 && r.Source != TapSource }

// Demand is the rate that the server would have without local caches and limits.
func (r *Row) Demand() Number { return r.Ops + r.Local.Or(0) + r.Shed.Or(0) }

// Margin is half the width of the rate's interval, as a fraction of the rate.
func (r *Row) Margin() Number { return (r.OpsHigh - r.OpsLow) / 2 / r.Ops }

// Missing reports whether a probe found that the key does not exist.
func (r *Row) Missing() bool { return r.Type == "none" }
