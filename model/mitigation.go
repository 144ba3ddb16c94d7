package model

import (
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// Effect is what a remedy has done for its key's node. It is empty if that cannot be told.
type Effect = OptionalString

const (
	Waiting   Effect = "waiting"
	Measuring Effect = "measuring"
	Relieved  Effect = "relieved"
	NoRelief  Effect = "no-relief"
)

const (
	// takesHold is how long applications may take to follow a rule, and the tap to show it.
	takesHold = 2 * time.Second
	// A remedy has not helped while this much of the load is left.
	unrelieved = 0.8
)

// RuleStatus is a lease, beside the load that it was meant to relieve.
type RuleStatus struct {
	ActiveRule
	KeyOps  Number `json:"key_ops_per_sec"`
	NodeOps Number `json:"node_ops_per_sec"`
	Effect  Effect `json:"effect"`
	// Problem says why it has not helped, or is about to stop helping.
	Problem string `json:"problem,omitempty"`
}

// RuleFor returns the newest on a key or on its original, or nil.
func (s *Snapshot) RuleFor(row *Row) *RuleStatus {
	at := slices.IndexFunc(s.Rules, func(m RuleStatus) bool { return m.KeyCount == 1 && m.SameKey(row.Original()) })
	if at < 0 {
		return nil
	}
	return &s.Rules[at]
}

func (s *Snapshot) addMitigations(leases []ActiveRule, now time.Time) {
	for _, lease := range leases {
		if !now.Before(lease.Expires) {
			continue
		}
		m := RuleStatus{ActiveRule: lease, KeyOps: Unknown(), NodeOps: Unknown()}
		m.countFollowers(s.Tap)
		if m.KeyCount == 1 {
			m.measure(s, now)
		}
		if now.Before(m.Starts) && m.Starts.Sub(now) > takesHold {
			m.Effect, m.Problem = Waiting, ""
		}
		if m.RefresherFailed {
			m.Problem = string(m.Refresher)
		}
		s.Rules = append(s.Rules, m)
	}
}

// countFollowers prefers the tap's word, which is fresher, if it hears as many.
func (m *RuleStatus) countFollowers(tap *Tap) {
	if tap == nil || m.Kind == rule.Kept || Number(tap.Reporting()) < max(m.Instances.Or(0), 1) {
		return
	}
	m.Following, m.Instances = 0, Number(tap.Reporting())
	for i := range tap.Instances {
		if sender := &tap.Instances[i]; !sender.Silent && slices.Contains(sender.Rules, m.Rev) {
			m.Following++
		}
	}
}

func (m *RuleStatus) measure(s *Snapshot, now time.Time) {
	node, row := s.Node(m.Node), UnknownRow(m.Key)
	if node == nil || !node.Up {
		return
	}
	if at := slices.IndexFunc(s.Keys, func(r Row) bool { return r.Key == m.Key }); at >= 0 {
		row = &s.Keys[at]
	}
	m.KeyOps, m.NodeOps = row.Ops, node.Ops
	windowBegan := now.Add(-time.Duration(float64(s.Seconds) * float64(time.Second)))
	// A key that a node's sample does not list has next to none of its load.
	unseen := !row.Ops.Known() && (node.Blind != "" || len(node.Sources) == 0)
	switch {
	case !(m.KeyOpsBefore > 0) || unseen && !(m.NodeOps < unrelieved*m.NodeOpsBefore):
	case !s.Settled || windowBegan.Before(m.Starts.Add(takesHold)):
		m.Effect = Measuring
	case row.OpsLow > unrelieved*m.KeyOpsBefore || row.Ops > unrelieved*m.KeyOpsBefore && m.NodeOps > unrelieved*m.NodeOpsBefore:
		m.Effect, m.Problem = NoRelief, m.whyNoRelief(row)
	case row.Ops.Or(0) < unrelieved*m.KeyOpsBefore && (node.Skewed || node.Saturated) && m.NodeOps > unrelieved*m.NodeOpsBefore:
		m.Effect, m.Problem = NoRelief, "the key has cooled, but something else loads "+node.Label
	default:
		m.Effect = Relieved
	}
}

func (m *RuleStatus) whyNoRelief(row *Row) string {
	switch {
	case m.Kind == rule.Kept:
		return "the applications still read the original"
	case m.Following == 0:
		return "no instance follows it"
	case m.Kind == rule.Merge && (row.IsCounter() || !(row.ScriptFraction >= 0.5)):
		return "too few increments meet in one process, or its writes are of another kind"
	case row.WriteFraction >= 0.5 && m.Kind != rule.Merge:
		return units.Percent(row.WriteFraction) + " of the key's traffic is writes"
	case row.ScriptFraction >= 0.5:
		return "scripts use the key, and follow no rule"
	case m.Kind == rule.Limit:
		return "its rate is above the demand, or the callers do not follow it"
	}
	return "the key's callers do not follow it, or their demand has grown"
}

// EffectText is the effect in a word or two.
func (m *RuleStatus) EffectText() string {
	switch {
	case m.RefresherFailed:
		return "KEEPER FAILED"
	case m.Effect == NoRelief:
		return "NO RELIEF"
	case m.Effect == "":
		return units.Unknown
	}
	return string(m.Effect)
}

// ProblemText is the problem as a sentence, if there is one.
func (m *RuleStatus) ProblemText() string {
	name := "The " + string(m.Kind) + " rule on " + m.Short(60)
	switch {
	case m.RefresherFailed:
		return name + " is in trouble: " + m.Problem + "."
	case m.Problem != "":
		return name + " has not helped: " + m.Problem + "."
	}
	return ""
}

// ChangeText sets the load before the rule beside the load now.
func (m *RuleStatus) ChangeText() string {
	text := "its node went from " + units.Count(m.NodeOpsBefore) + " to " + units.Count(m.NodeOps) + " ops/s"
	if m.KeyOps.Known() {
		text += ", and the key from " + units.Count(m.KeyOpsBefore) + " to " + units.Count(m.KeyOps)
	}
	return text
}
