package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
)

func findBlind(s *Snapshot, n *Node) *Finding {
	switch {
	case n.State == Connecting:
		return &Finding{Kind: Blind, Severity: Warning, Text: n.Problem + "."}
	case !n.Up:
		return &Finding{Kind: Blind, Severity: Critical, Text: n.Problem + ".", Evidence: n.logTexts()}
	case n.Blind == "", n.Role == Replica && n.Ops < noticeableOps: // hardly any client reads from it, so it hides no hot key
		return nil
	case n.Role == Proxy && len(s.Nodes) > 1: // its back ends speak for it
		return nil
	}
	f := &Finding{Kind: Blind, Severity: Warning, Text: fmt.Sprintf("Cannot see the traffic on %s: %s.", n.Label, n.Blind), Evidence: n.evidence()}
	if n.Skewed || n.Saturated {
		f.Text = fmt.Sprintf("%s is the hot node, but its keys cannot be seen: %s.", n.Label, n.Blind)
	}
	capture := Advice{Text: "Capture its packets, on its own host: --sources capture.", Cost: "Root, or CAP_NET_RAW. It cannot see into TLS."}
	if s.Input != nil && s.Input.Source == Capture {
		capture.Text, capture.Cost = "Capture on its own host, with the --interface that its clients use.", "It cannot see into TLS or unix sockets."
	}
	if n.Role == Proxy {
		f.Advice = []Advice{capture,
			{Text: "Name the servers behind it: --backends, or --proxy-stats for twemproxy.", Cost: "They see only the proxy's address."},
			{Text: "Follow its access log: --log FILE.", Cost: "Logging each command slows a proxy."},
		}
		return f
	}
	f.Advice = []Advice{
		{Text: "Run keyheat doctor, which lists the ACL rule or setting that each source needs here.", Cost: "A few harmless commands."},
		{Text: "Let keyheat sample with MONITOR bursts.", Cost: "At most 1% of a core. Its user can then see the values in requests."},
		{Text: "Have the applications report to the tap: --tap pubsub.", Cost: "One line in each, with keyheat's library."},
		{Text: "Use HOTKEYS, which Redis has from 8.6 and Valkey from 9.2.", Cost: "The +hotkeys permission, or an upgrade."},
		capture,
	}
	if n.HasLFU() {
		f.Advice = append(f.Advice, Advice{Action: "lfu", Text: "Scan the LFU counters.", Cost: "It is slow, and gives history, not rates."})
	} else if n.Policy != "" {
		f.Advice = append(f.Advice, n.LFUAdvice())
	}
	return f
}

// findRetryStorm looks for what retries leave on a server: a flood of errors, or
// of clients that time out and connect again.
func findRetryStorm(_ *Snapshot, n *Node) *Finding {
	f := &Finding{Kind: RetryStorm, Severity: Warning}
	switch {
	case n.failing:
		kind := ""
		if len(n.Errors) > 0 {
			kind = ", mostly " + n.Errors[0].Name
		}
		f.Text = fmt.Sprintf("%s answers %s errors/s%s: %s of its replies. Callers are likely to be retrying.",
			n.Label, units.Count(n.ErrorRate), kind, units.Percent(n.errorShare()))
		f.Advice = []Advice{{Text: "Mend what fails, or roll back the release that sends it.", Cost: "Retries cannot succeed until then."}}
	case n.churning && (n.Saturated || n.State == Slow || n.surge >= 2):
		f.Text = fmt.Sprintf("%s takes %s new connections/s under a heavy load: clients are likely to be timing out and retrying.", n.Label, units.Count(n.NewClients))
	default:
		return nil
	}
	if n.strained() {
		f.Severity = Critical
	}
	f.Evidence = n.evidence()
	f.Advice = append(append(f.Advice, throttle(n.callers())...),
		Advice{Text: "Cap the retries, back off with jitter, and never retry an error that cannot pass.", Cost: "A change to the clients. Some requests fail sooner."})
	f.Notes = []string{"A shorter timeout, or more clients, makes it worse."}
	return f
}

func findConnections(_ *Snapshot, n *Node) *Finding {
	f := &Finding{Kind: Connections, Severity: Warning, Advice: []Advice{
		{Text: "Shrink the clients' pools, or close idle connections with the timeout setting.", Cost: "Callers may wait for a connection."},
		{Text: "Raise maxclients.", Cost: "Memory for each client, and the process needs as many open files."},
	}}
	switch {
	case n.State == Full || n.RejectedClients > 0 && n.Clients >= 0.9*n.MaxClients:
		f.Severity, f.Text = Critical, n.Label+" is at maxclients and turns new clients away."
	case n.Clients >= 0.9*n.MaxClients:
		f.Text = fmt.Sprintf("%s has %.0f of its %.0f connections in use.", n.Label, n.Clients, n.MaxClients)
	case n.churning:
		f.Text = fmt.Sprintf("%s takes %s new connections a second.", n.Label, units.Count(n.NewClients))
		f.Advice = []Advice{{Text: "Keep connections open: use a pool, with room for the peak.", Cost: "More connections stay open."}}
	default:
		return nil
	}
	if n.Up {
		f.Evidence = []string{fmt.Sprintf("%s of %s connections are in use, %s blocked. Each second %s are opened and %s turned away.",
			units.Count(n.Clients), units.Count(n.MaxClients), units.Count(n.BlockedClients), units.Count(n.NewClients), units.Count(n.RejectedClients))}
	}
	return f
}

func findSaturated(s *Snapshot, n *Node) *Finding {
	f := &Finding{Kind: Saturated, Severity: Warning}
	switch {
	case n.State == Slow && !n.Saturated:
		f.Text = n.Problem + "."
	case !n.Saturated:
		return nil
	case n.CPU < saturatedCPU*flagSlack:
		f.Text = fmt.Sprintf("%s was saturated: its main thread is now at %s CPU.", n.Label, units.Percent(n.CPU))
	default:
		f.Text = fmt.Sprintf("%s is saturated: its main thread is at %s CPU.", n.Label, units.Percent(n.CPU))
	}
	return s.explained(f, n)
}

func findSkewed(s *Snapshot, n *Node) *Finding {
	if !n.Skewed || !n.Skew.Worst.Known() {
		return nil
	}
	text := fmt.Sprintf("%s has %s the %s of its peers.", n.Label, units.Times(n.Skew.Worst), n.Skew.WorstOf)
	return s.explained(&Finding{Kind: SkewedNode, Severity: Warning, Text: text}, n)
}

func findLag(_ *Snapshot, n *Node) *Finding {
	r, f := n.Replication, &Finding{Kind: ReplicaLag, Severity: Warning}
	switch {
	case r == nil:
		return nil
	case !r.LinkUp:
		f.Text = n.Label + " has lost the link to its primary, so its data grows older."
	case n.lagging && r.LagMs.Known():
		f.Text = fmt.Sprintf("%s is %s (%s) behind its primary.", n.Label, units.Millis(r.LagMs), units.Bytes(r.LagBytes))
	default:
		return nil
	}
	f.Evidence = append([]string{fmt.Sprintf("It applies %s writes/s, and serves %s ops/s at %s CPU.", units.Count(r.Ops), units.Count(n.Ops), units.Percent(n.CPU))}, n.logTexts()...)
	f.Advice = []Advice{
		{Text: "Send its reads back to the primary until it has caught up.", Cost: "The primary takes that load."},
		{Text: "Check its CPU, its network and the primary's output buffer limit for replicas.", Cost: "A replica that passes the limit starts a full copy again."},
	}
	f.Notes = []string{"A failover to it now would lose the writes that it lacks."}
	return f
}

func (n *Node) loadText() string {
	text := fmt.Sprintf("%s has %s ops/s, %s CPU and %s out", n.Label, units.Count(n.Ops), units.Percent(n.CPU), units.Bandwidth(n.NetOut))
	if n.Skewed && n.Skew.Worst.Known() {
		text += fmt.Sprintf(": %s the %s of its peers", units.Times(n.Skew.Worst), n.Skew.WorstOf)
	}
	return text + "."
}

func (n *Node) evidence() []string {
	lines := []string{n.loadText()}
	if len(n.Commands) > 0 {
		lines = append(lines, "Commands: "+RatesText(n.Commands)+".")
	}
	if n.ErrorRate >= 1 {
		lines = append(lines, "Errors: "+RatesText(n.Errors)+".")
	}
	if callers := n.callers(); len(callers) > 0 {
		lines = append(lines, "Callers: "+partsText(callers)+".")
	}
	return append(lines, n.logTexts()...)
}

func (n *Node) logTexts() (lines []string) {
	for _, entry := range n.Log[:min(len(n.Log), 3)] {
		lines = append(lines, entry.Text())
	}
	return lines
}

func (n *Node) callers() (parts []NamedShare) {
	for _, g := range n.groups[byCaller][:min(len(n.groups[byCaller]), namesTold)] {
		parts = append(parts, NamedShare{g.Name, g.Share})
	}
	return parts
}

// explained adds the likely cause of a node's load, if no hot key or slot is that.
func (s *Snapshot) explained(f *Finding, n *Node) *Finding {
	f.Evidence = n.evidence()
	if slices.ContainsFunc(s.Findings, func(hot Finding) bool { return hot.Node == n.Addr && hot.IsAboutKeyOrSlot() }) {
		f.Notes = []string{"The hot key or slot on this node is the likely cause."}
		return f
	}
	for _, find := range causes {
		if cause, advice := find(s, n); cause != "" {
			f.Text, f.Advice = strings.TrimSuffix(f.Text, ".")+": "+cause+".", advice
			return f
		}
	}
	if len(n.groups[byPattern]) == 0 || !n.groups[byPattern][0].Source.SeesEveryKey() {
		f.Notes = []string{"The sample source would show whether a pattern, a hash tag or a caller is the cause."}
	} else {
		f.Notes = []string{"No key, slot, command or caller stands out."}
		f.Advice = []Advice{{Text: "Spread the slots over more nodes, which helps when the load is this even.", Cost: "Servers, and the load of resharding."}}
	}
	return f
}
