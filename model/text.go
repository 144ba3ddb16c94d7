package model

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
)

// The wording that the screen and the text report share.

// Headline is the verdict in one word.
func (s *Snapshot) Headline() string {
	switch {
	case s.WasHot:
		return "HOT"
	case len(s.Findings) == 0 && s.Settled && !s.hasPending():
		return "OK"
	case len(s.Findings) == 0:
		return "WAIT"
	}
	switch f := s.Findings[0]; {
	case f.Kind == BigAndHot:
		return "BIG"
	case f.Kind == MissingKey:
		return "MISSING"
	case f.Kind == ExpiringSoon:
		return "EXPIRY"
	case f.IsAboutKeyOrSlot():
		return "HOT"
	case f.Kind == RetryStorm:
		return "RETRIES"
	case f.Kind == ReplicaLag:
		return "LAG"
	case f.Kind == Blind && s.Node(f.Node).Up:
		return "BLIND"
	case f.Kind == Blind:
		return strings.ToUpper(string(s.Node(f.Node).State))
	case f.Kind == SkewedNode:
		return "SKEW"
	}
	return "STRAIN"
}

// TopologyText is such as "cluster 3+3": the primaries, then the replicas.
func (s *Snapshot) TopologyText() string {
	replicas := 0
	for i := range s.Nodes {
		if s.Nodes[i].Role == Replica {
			replicas++
		}
	}
	switch {
	case s.Topology == "" && s.Input != nil && s.Input.Offline:
		return units.Of(len(s.Nodes), "server")
	case len(s.Nodes) < 2:
		return string(s.Topology)
	case s.Topology == Proxy:
		return "proxy to " + strconv.Itoa(len(s.Nodes)-1)
	}
	return fmt.Sprintf("%s %d+%d", s.Topology, len(s.Nodes)-replicas, replicas)
}

// SourcesText lists the sources at work.
func SourcesText(sources []Source) string {
	names := make([]string, len(sources))
	for i, source := range sources {
		names[i] = string(source)
	}
	return cmp.Or(strings.Join(names, "+"), "stats only")
}

// Text is the limit as a sentence.
func (l SharedDegradation) Text() string {
	switch len(l.Nodes) {
	case 0:
		return fmt.Sprintf("%s: %s.", l.Effect, l.Fix)
	case 1:
		return fmt.Sprintf("%s: %s (%s).", l.Effect, l.Fix, l.Nodes[0])
	}
	return fmt.Sprintf("%s: %s (%d nodes).", l.Effect, l.Fix, len(l.Nodes))
}

// LagText is a replica's lag, or "down" if its link is. It is empty for a primary.
func (n *Node) LagText() string {
	switch {
	case n.Role != Replica:
		return ""
	case n.Replication == nil:
		return units.Unknown
	case !n.Replication.LinkUp:
		return "down"
	}
	return units.Millis(n.Replication.LagMs)
}

// Short is the name as shown, cut in the middle if it has more characters than most.
func (k Key) Short(most int) string {
	name := []rune(k.Display())
	if len(name) <= most {
		return k.Display()
	}
	tail := most / 3
	return string(name[:most-tail-3]) + "..." + string(name[len(name)-tail:])
}

// MarginText is the rate's margin of error, or says that it has none.
func (r *Row) MarginText() string {
	if r.Source.IsExact() && !(r.Margin() >= 0.0005) {
		return "0%"
	}
	return units.Margin(r.Margin())
}

// Text sums the tap up.
func (t *Tap) Text() string {
	text := fmt.Sprintf("%s has %d reporting", t.Addr, t.Reporting())
	if t.ForeignLines > 0 {
		text += fmt.Sprintf("; lines for another Redis: %d", t.ForeignLines)
	}
	if t.BadLines > 0 {
		text += fmt.Sprintf("; bad lines: %d", t.BadLines)
	}
	if t.LastError != "" {
		text += "; last error: " + t.LastError
	}
	return text + "."
}

// SizeText is the key's size, or "none" if it does not exist.
func (r *Row) SizeText() string {
	if r.Missing() {
		return "none"
	}
	return marked(units.Bytes(r.Size), r.Derived.Size)
}

// TTLText is the key's time to live, or "-" if it has none.
func (r *Row) TTLText() string {
	if r.Missing() || r.TTLMs == NoExpiry {
		return "-"
	}
	return units.Millis(r.TTLMs)
}

// OpsText, BandwidthText and CPUText mark a derived figure with a tilde.
func (r *Row) OpsText() string { return marked(units.Count(r.Ops), r.Derived.Ops) }

// BandwidthText is as OpsText.
func (r *Row) BandwidthText() string {
	return marked(units.Bandwidth(r.Bandwidth), r.Derived.Bandwidth)
}

// CPUText is as OpsText.
func (r *Row) CPUText() string { return marked(units.Percent(r.CPU), r.Derived.CPU) }

func marked(text string, derived bool) string {
	if derived && text != units.Unknown && !strings.HasPrefix(text, "<") {
		return "~" + text
	}
	return text
}

// ValueText is what the probes found.
func (r *Row) ValueText() string {
	switch {
	case r.Truncated:
		return "not probed: the name is too long"
	case r.Missing():
		return "none: the key does not exist"
	case r.Derived.Size:
		return r.SizeText() + ", by its replies"
	case r.Type == "":
		return "not probed"
	}
	text := string(r.Type) + ", " + r.SizeText()
	if r.Type != "string" && r.Length.Known() {
		text += ", " + units.Count(r.Length) + " members"
	}
	if r.TTLMs == NoExpiry {
		return text + ", no expiry"
	}
	return text + ", TTL " + r.TTLText()
}

// RepliesText is what a capture or a log has shown of them, or empty.
func (r *Row) RepliesText() string {
	var texts []string
	if r.BytesOut.Known() {
		texts = append(texts, units.Bytes(r.BytesOut)+" for "+units.Bytes(r.BytesIn)+" of requests")
	}
	if r.LatencyMs.Known() {
		texts = append(texts, units.Millis(r.LatencyMs)+" on average, and "+units.Millis(r.SlowestMs)+" at worst")
	}
	if r.ErrorFraction > 0 {
		texts = append(texts, units.Percent(r.ErrorFraction)+" errors")
	}
	return strings.Join(texts, "; ")
}

// partsText lists the first few, as in "GET 90%, SET 10%".
func partsText(parts []NamedShare) string {
	var texts []string
	for _, p := range parts[:min(len(parts), 4)] {
		texts = append(texts, Key{Text: p.Name}.Short(60)+" "+units.Percent(p.Share))
	}
	return strings.Join(texts, ", ")
}

// RatesText lists the first few, as in "GET 9.1k/s, SET 40/s".
func RatesText(rates []Rate) string {
	var texts []string
	for _, r := range rates[:min(len(rates), 4)] {
		texts = append(texts, r.Name+" "+units.Count(r.PerSec)+"/s")
	}
	return strings.Join(texts, ", ")
}

// Text is the entries as a sentence.
func (e LogSummary) Text() string {
	worst := "took up to " + units.Millis(e.Worst)
	switch e.Kind {
	case LargeRequest:
		worst = "sent up to " + units.Bytes(e.Worst)
	case LargeReply:
		worst = "got up to " + units.Bytes(e.Worst)
	}
	return fmt.Sprintf("Logged %sx, last %s ago: %s%s from %s %s.", units.Count(e.Count), units.Millis(e.AgeMs), e.Command, e.subject(), e.Caller, worst)
}

func (e LogSummary) subject() (text string) {
	if e.Script != "" {
		text = " in " + Key{Text: string(e.Script)}.Short(60)
	}
	if e.Key != nil {
		text += " on " + Key{Text: e.Key.Text}.Short(60)
	}
	return text
}
