package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/keyheat/keyheat/internal/base/units"
)

// Kind is the sort of trouble that a finding reports.
type Kind string

const (
	ReadHot      Kind = "read-hot"
	WriteHot     Kind = "write-hot"
	BigAndHot    Kind = "big-and-hot"
	MissingKey   Kind = "missing-key"
	ExpiringSoon Kind = "expiring-soon"
	HotSlot      Kind = "hot-slot"
	SkewedNode   Kind = "skewed-node"
	Saturated    Kind = "saturated"
	Connections  Kind = "connections"
	RetryStorm   Kind = "retry-storm"
	ReplicaLag   Kind = "replica-lag"
	Blind        Kind = "blind"
)

// Severity is how much a finding matters.
type Severity string

const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Notice   Severity = "notice"
)

// Finding is one sentence about a key, a slot or a node, and what to do about it.
// Findings are ordered by what the user should hear first.
type Finding struct {
	Kind     Kind
	Severity Severity
	Node     string
	Text     string
	// Key is nil in a finding about a slot or a node, and Slot in any but one about a slot.
	*Key
	Slot *int
	// Evidence is what it rests on. Notes are what will not help, and why.
	Evidence, Notes []string
	// Advice has the best remedy first.
	Advice []Advice
}

// IsAboutKeyOrSlot reports whether it is about a key or a slot, and not about a whole node.
func (f *Finding) IsAboutKeyOrSlot() bool { return f.Key != nil || f.Slot != nil }

// Advice is one remedy, and its price.
type Advice struct {
	// Action is keyheat's own, if it has one that will work here.
	Action   OptionalString `json:"action"`
	Text     string         `json:"text"`
	Cost     string         `json:"cost"`
	Commands []string       `json:"commands,omitempty"`
}

// findingJSON gives every finding the key's fields, null when there is no key.
type findingJSON struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Key      *string  `json:"key"`
	Raw      *RawName `json:"key_base64"`
	DB       *int     `json:"db"`
	Slot     *int     `json:"slot"`
	Node     string   `json:"node"`
	Text     string   `json:"text"`
	Evidence []string `json:"evidence"`
	Notes    []string `json:"notes"`
	Advice   []Advice `json:"advice"`
}

// MarshalJSON writes a findingJSON.
func (f Finding) MarshalJSON() ([]byte, error) {
	out := findingJSON{
		Kind: f.Kind, Severity: f.Severity, Slot: f.Slot, Node: f.Node, Text: f.Text,
		Evidence: append([]string{}, f.Evidence...), Notes: append([]string{}, f.Notes...), Advice: append([]Advice{}, f.Advice...),
	}
	if f.Key != nil {
		out.Key, out.Raw, out.DB = &f.Key.Text, &f.Raw, &f.DB
	}
	return json.Marshal(out)
}

// UnmarshalJSON reads a findingJSON.
func (f *Finding) UnmarshalJSON(text []byte) error {
	var in findingJSON
	err := json.Unmarshal(text, &in)
	*f = Finding{Kind: in.Kind, Severity: in.Severity, Slot: in.Slot, Node: in.Node, Text: in.Text, Evidence: in.Evidence, Notes: in.Notes, Advice: in.Advice}
	if in.Key != nil && in.Raw != nil && in.DB != nil {
		f.Key = &Key{*in.Key, *in.Raw, *in.DB, in.Node}
	}
	return err
}

// Offers reports whether the action is among its remedies.
func (f *Finding) Offers(action OptionalString) bool {
	return slices.ContainsFunc(f.Advice, func(a Advice) bool { return a.Action == action })
}

// Has reports whether there is a finding of one of these kinds.
func (s *Snapshot) Has(kinds ...Kind) bool {
	return slices.ContainsFunc(s.Findings, func(f Finding) bool { return slices.Contains(kinds, f.Kind) })
}

// nodeFinders each look for one kind of trouble on a node.
var nodeFinders = []func(*Snapshot, *Node) *Finding{findBlind, findRetryStorm, findConnections, findSaturated, findSkewed, findLag}

// judge sets the snapshot's findings and verdict.
func (t Thresholds) judge(s *Snapshot) {
	s.Findings = []Finding{}
	for i := range s.Keys {
		if row := &s.Keys[i]; row.Hot {
			s.Findings = append(s.Findings, t.keyFindings(s, row)...)
		}
	}
	for i := range s.Nodes {
		s.Findings = append(s.Findings, slotFindings(s, &s.Nodes[i])...)
	}
	if at := slices.IndexFunc(s.Keys, func(row Row) bool { return t.looksHot(&row) }); at >= 0 && len(s.Findings) == 0 && s.Settled {
		row := &s.Keys[at]
		s.Findings = append(s.Findings, Finding{Kind: Blind, Severity: Warning, Node: row.Node, Text: fmt.Sprintf(
			"%s may be hot: it is %s of a sample of %s that is too thin to be sure of. Watch for longer, or raise --budget.",
			row.Short(60), units.Percent(row.Share), s.Node(row.Node).Label)})
	}
	hottest := slices.Clone(s.Nodes)
	// In steps, so that like nodes do not swap places from frame to frame.
	sortLarge(hottest, func(n *Node) Number { return Number(int(4 * n.Heat.Or(0))) })
	for _, find := range nodeFinders {
		for i := range hottest {
			if f := find(s, &hottest[i]); f != nil && (s.Settled || f.Severity == Critical) {
				f.Node = hottest[i].Addr
				s.Findings = append(s.Findings, *f)
			}
		}
	}
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return cmp.Compare(a.rank(), b.rank()) })

	switch {
	case len(s.Findings) > 0:
		s.Verdict = s.Findings[0].Text
	case !s.Settled:
		s.Verdict = "Taking the first samples."
	case s.hasPending():
		s.Verdict = "A key has just surged. Looking at it."
	case len(s.Keys) > 0 && s.Keys[0].OpsLow > 0 && s.Keys[0].CopyOf == nil:
		top := &s.Keys[0]
		s.Verdict = fmt.Sprintf("No hot key. The busiest has %s of %s.", units.Percent(top.Share), s.Node(top.Node).Label)
	default:
		s.Verdict = "No hot key."
	}
}

func (s *Snapshot) hasPending() bool {
	return slices.ContainsFunc(s.Keys, func(row Row) bool { return row.pending })
}

// rank puts a hot key or slot before any node's trouble short of critical: it is
// what the user came for.
func (f *Finding) rank() int {
	switch {
	case f.Severity == Critical:
		return 0
	case f.IsAboutKeyOrSlot():
		return 1
	}
	return 2
}

func (n *Node) strained() bool { return n.Skewed || n.Saturated || n.State != Up }

// severityOn is that of heat on the node. Real workloads are skewed, so heat matters only without room to spare.
func severityOn(n *Node) Severity {
	if n.strained() {
		return Critical
	}
	return Notice
}
