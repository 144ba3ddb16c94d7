package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
)

// Rate is how often a node runs a command, or answers with an error.
type Rate struct {
	Name   string `json:"name"`
	PerSec Number `json:"per_sec"`
	// CPU is a command's share of a core.
	CPU Number `json:"cpu,omitzero"`
}

// LogKind is why the server logged a command.
type LogKind string

const (
	SlowCommand  LogKind = "slow"
	LargeRequest LogKind = "large-request"
	LargeReply   LogKind = "large-reply"
)

// LogEntry is an entry of a node's SLOWLOG or COMMANDLOG, without its arguments.
type LogEntry struct {
	Time time.Time
	Kind LogKind
	// Amount is milliseconds for a slow command, and else bytes.
	Amount float64
	// StandsFor is more than one if entries came faster than they were read.
	StandsFor               float64
	Command, Script, Caller string
	// Key is nil unless the command has just one, and the log has all of its name.
	Key *string
}

// LogSummary is the like entries of the last minute.
type LogSummary struct {
	Kind    LogKind        `json:"kind"`
	Command string         `json:"command"`
	Script  OptionalString `json:"script"`
	// Key has no database, which the log does not give.
	Key    *LoggedKey `json:"on"`
	Caller string     `json:"client"`
	Count  Number     `json:"count"`
	// Worst is milliseconds for a slow command, and else bytes.
	Worst Number `json:"worst"`
	AgeMs Number `json:"age_ms"`
}

// LoggedKey is a key's name.
type LoggedKey struct {
	Text string  `json:"key"`
	Raw  RawName `json:"key_base64"`
}

// AddLogEntries records new entries, oldest first.
func (m *Model) AddLogEntries(addr string, entries []LogEntry) {
	const kept = 128
	m.update(addr, func(n *node) {
		n.logged = append(n.logged, entries...)
		n.logged = slices.Delete(n.logged, 0, max(len(n.logged)-kept, 0))
	})
}

// addEvidence adds what the node's own statistics and logs say about the parts' time.
func (n *node) addEvidence(view *Node, parts span, now time.Time, window Window) {
	u := parts.usage()
	view.usage, view.Log = u, summariseLog(n.logged, now, max(window.length(), time.Minute))
	view.NewClients, view.RejectedClients, view.ErrorRate = ratio(u.NewClients, u.Seconds), ratio(u.RejectedClients, u.Seconds), ratio(u.Errors, u.Seconds)
	view.Commands, view.Errors = rates(parts.groups(byCommand), u.Seconds), rates(parts.groups(byError), u.Seconds)
	for i := 0; n.reading.Indirect && i < len(view.Commands); i++ {
		view.Commands[i].CPU = Unknown()
	}
	view.noteRejections()

	view.surge = Unknown()
	for _, p := range n.history.last(time.Minute) {
		if p.usage.NewClients < churnRate*p.usage.Seconds/4 {
			view.surge = view.Ops / ratio(p.usage.Ops, p.usage.Seconds)
			break
		}
	}
}

func rates(groups []groupCount, seconds float64) []Rate {
	const told = 16
	all := make([]Rate, min(len(groups), told))
	for i := range all {
		all[i] = Rate{groups[i].name, ratio(groups[i].ops, seconds), ratio(groups[i].cpu, seconds)}
	}
	return all
}

// errorShare is the part of the node's replies that are errors.
func (n *Node) errorShare() Number {
	return min(ratio(n.usage.Errors, n.usage.Ops+n.usage.Rejected), 1)
}

// summariseLog puts the slow commands first, and of each kind those that add up to most.
func summariseLog(entries []LogEntry, now time.Time, length time.Duration) []LogSummary {
	const told = 8
	all := []LogSummary{}
	for _, e := range slices.Backward(entries) {
		if now.Sub(e.Time) > length {
			continue
		}
		next := LogSummary{Kind: e.Kind, Command: e.Command, Script: OptionalString(escape.Text(e.Script)), Caller: escape.Text(e.Caller), AgeMs: millis(now.Sub(e.Time))}
		if e.Key != nil {
			next.Key = &LoggedKey{escape.Key(*e.Key), RawName(*e.Key)}
		}
		at := slices.IndexFunc(all, func(s LogSummary) bool {
			sameKey := s.Key == next.Key || s.Key != nil && next.Key != nil && *s.Key == *next.Key
			return s.Kind == next.Kind && s.Command == next.Command && s.Script == next.Script && sameKey
		})
		if at < 0 {
			at, all = len(all), append(all, next)
		}
		all[at].Count, all[at].Worst = all[at].Count+Number(e.StandsFor), max(all[at].Worst, Number(e.Amount))
	}
	slices.SortStableFunc(all, func(a, b LogSummary) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(b.Count*b.Worst, a.Count*a.Worst))
	})
	return all[:min(len(all), told)]
}
