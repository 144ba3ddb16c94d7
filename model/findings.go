package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/keyheat/keyheat/internal/rule"
	"github.com/keyheat/keyheat/internal/units"
)

// Kind is the sort of trouble that a finding reports.
type Kind string

const (
	ReadHot     Kind = "read-hot"
	WriteHot    Kind = "write-hot"
	SkewedNode  Kind = "skewed-node"
	Saturated   Kind = "saturated"
	Connections Kind = "connections"
	Blind       Kind = "blind"
)

// Severity is how much a finding matters.
type Severity string

const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Notice   Severity = "notice"
)

// Finding is one sentence about a key or a node. Findings are ordered by what
// the user should hear first.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Node     string   `json:"node"`
	Text     string   `json:"text"`
	// Key is nil in a finding about a node.
	*Key
	// Remedies lists the rules that would work here, the best first.
	Remedies []rule.Kind `json:"-"`
}

// MarshalJSON gives every finding the key's fields, null when there is no key.
func (f Finding) MarshalJSON() ([]byte, error) {
	out := struct {
		Kind     Kind     `json:"kind"`
		Severity Severity `json:"severity"`
		Key      *string  `json:"key"`
		Raw      *RawName `json:"key_base64"`
		DB       *int     `json:"db"`
		Node     string   `json:"node"`
		Text     string   `json:"text"`
	}{Kind: f.Kind, Severity: f.Severity, Node: f.Node, Text: f.Text}
	if f.Key != nil {
		out.Key, out.Raw, out.DB = &f.Key.Text, &f.Raw, &f.DB
	}
	return json.Marshal(out)
}

// Has reports whether there is a finding of one of these kinds.
func (s *Snapshot) Has(kinds ...Kind) bool {
	return slices.ContainsFunc(s.Findings, func(f Finding) bool { return slices.Contains(kinds, f.Kind) })
}

// nodeFinders each look for one kind of trouble on a node.
var nodeFinders = []func(*Node) (Finding, bool){findBlind, findConnections, findSaturated, findSkewed}

// judge sets the snapshot's findings and verdict.
func (t Thresholds) judge(s *Snapshot) {
	s.Findings = []Finding{}
	for i := range s.Keys {
		if row := &s.Keys[i]; row.Hot {
			f := t.hotKeyFinding(row, s.Node(row.Node), s.MitigationOf(row))
			f.Remedies = s.remediesFor(row)
			s.Findings = append(s.Findings, f)
		}
	}
	if at := slices.IndexFunc(s.Keys, func(row Row) bool { return t.looksHot(&row) }); at >= 0 && len(s.Findings) == 0 && s.Settled {
		row := &s.Keys[at]
		s.Findings = append(s.Findings, Finding{Kind: Blind, Severity: Warning, Node: row.Node, Text: fmt.Sprintf(
			"%s may be hot: it is %s of a sample of %s that is too thin to be sure of. Watch for longer, or raise --budget.",
			row.Brief(60), units.Percent(row.Share), s.Node(row.Node).Label)})
	}
	hottest := slices.SortedStableFunc(slices.Values(s.Nodes), func(a, b Node) int {
		// In steps, so that like nodes do not swap places from frame to frame.
		return int(4*b.Heat.Or(0)) - int(4*a.Heat.Or(0))
	})
	for _, find := range nodeFinders {
		for i := range hottest {
			if f, found := find(&hottest[i]); found && (s.Settled || f.Severity == Critical) {
				f.Node = hottest[i].Addr
				s.Findings = append(s.Findings, f)
			}
		}
	}
	slices.SortStableFunc(s.Findings, func(a, b Finding) int { return cmp.Compare(a.rank(), b.rank()) })

	switch {
	case len(s.Findings) > 0:
		s.Verdict = s.Findings[0].Text
	case !s.Settled:
		s.Verdict = "Taking the first samples."
	case len(s.Keys) > 0 && s.Keys[0].OpsLow > 0 && s.Keys[0].CopyOf == nil:
		top := &s.Keys[0]
		s.Verdict = fmt.Sprintf("No hot key. The busiest has %s of %s.", units.Percent(top.Share), s.Node(top.Node).Label)
	default:
		s.Verdict = "No hot key."
	}
}

// rank puts a hot key before any node's trouble short of critical: it is what
// the user came for.
func (f *Finding) rank() int {
	switch {
	case f.Severity == Critical:
		return 0
	case f.Key != nil:
		return 1
	}
	return 2
}

func (t Thresholds) hotKeyFinding(row *Row, node *Node, remedy *Mitigation) Finding {
	f := Finding{Kind: ReadHot, Severity: Notice, Node: row.Node, Key: &row.Key}
	if row.WriteFraction >= 0.5 {
		f.Kind = WriteHot
	}
	if node.Skewed || node.Saturated || node.State != Up {
		f.Severity = Critical
	}
	name := row.Brief(60)
	if row.DB != 0 {
		name += fmt.Sprintf(" (db %d)", row.DB)
	}
	share := units.Percent(row.Share) + " of " + node.Label
	switch {
	case !node.Up:
		f.Text = fmt.Sprintf("%s was %s, which is now %s.", name, share, node.State)
	case row.Stale():
		f.Text = fmt.Sprintf("%s was %s when it was last seen, %s ago.", name, share, units.Millis(row.AgeMs))
	case !t.staysHot(row):
		f.Text = fmt.Sprintf("%s is cooling: now %s.", name, share)
	case remedy != nil && remedy.Effect == Relieved:
		f.Text = fmt.Sprintf("%s is down to %s ops/s, %s, under a %s rule.", name, units.Count(row.Ops), share, remedy.Kind)
	case row.Bandwidth >= Figure(t.Bandwidth) && row.Ops < Figure(t.Ops):
		f.Text = fmt.Sprintf("%s moves %s on %s, %s.", name, units.Bandwidth(row.Bandwidth), node.Label, describeMix(row.WriteFraction))
	default:
		f.Text = fmt.Sprintf("%s is %s at %s ops/s, %s.", name, share, units.Count(row.Ops), describeMix(row.WriteFraction))
	}
	return f
}

func describeMix(writes Figure) string {
	switch {
	case writes == 0:
		return "all reads"
	case writes < 0.05:
		return "nearly all reads"
	case writes < 0.95:
		return units.Percent(writes) + " writes"
	case writes < 1:
		return "nearly all writes"
	}
	return "all writes"
}

func findBlind(n *Node) (Finding, bool) {
	switch {
	case n.State == Connecting:
		return Finding{Kind: Blind, Severity: Warning, Text: n.Problem + "."}, true
	case !n.Up:
		return Finding{Kind: Blind, Severity: Critical, Text: n.Problem + "."}, true
	case n.Role == Replica && n.Ops < noticeableOps:
		// Hardly any client reads from it, so it hides no hot key.
		return Finding{}, false
	}
	text := fmt.Sprintf("Cannot see the traffic on %s: %s.", n.Label, n.Blind)
	return Finding{Kind: Blind, Severity: Warning, Text: text}, n.Blind != ""
}

func findConnections(n *Node) (Finding, bool) {
	if n.State == Full {
		return Finding{Kind: Connections, Severity: Critical, Text: n.Label + " is at maxclients and turns new clients away."}, true
	}
	text := fmt.Sprintf("%s has %.0f of its %.0f connections in use.", n.Label, n.Clients, n.MaxClients)
	return Finding{Kind: Connections, Severity: Warning, Text: text}, n.Clients >= 0.9*n.MaxClients
}

func findSaturated(n *Node) (Finding, bool) {
	if n.State == Slow && !n.Saturated {
		return Finding{Kind: Saturated, Severity: Warning, Text: n.Problem + "."}, true
	}
	text := fmt.Sprintf("%s is saturated: its main thread is at %s CPU.", n.Label, units.Percent(n.CPU))
	if n.CPU < saturatedCPU*flagSlack {
		text = fmt.Sprintf("%s was saturated: its main thread is now at %s CPU.", n.Label, units.Percent(n.CPU))
	}
	return Finding{Kind: Saturated, Severity: Warning, Text: text}, n.Saturated
}

func findSkewed(n *Node) (Finding, bool) {
	text := fmt.Sprintf("%s has %s the %s of its peers.", n.Label, units.Times(n.Skew.Worst), n.Skew.WorstOf)
	return Finding{Kind: SkewedNode, Severity: Warning, Text: text}, n.Skewed && n.Skew.Worst.Known()
}
