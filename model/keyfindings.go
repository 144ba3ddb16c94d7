package model

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

const (
	// WriteHeavy is the share of writes from which a stale read is likely to be a wrong one.
	WriteHeavy = 0.1
	// BigKey is the size at which moving a value around starts to cost more than it saves.
	BigKey = 256_000
)

// hotKey is a hot row in its surroundings.
type hotKey struct {
	*Row
	snapshot *Snapshot
	node     *Node
	name     string
}

// keyFindings says what is wrong with a hot key. Its expiry comes first, as it will not wait.
func (t Thresholds) keyFindings(s *Snapshot, row *Row) (found []Finding) {
	k := hotKey{row, s, s.Node(row.Node), row.Short(60)}
	if row.DB != 0 {
		k.name += fmt.Sprintf(" (db %d)", row.DB)
	}
	f := Finding{Kind: t.kindOf(row), Severity: severityOn(k.node), Node: row.Node, Key: &row.Key, Evidence: k.evidence()}
	f.Text = t.describe(k, f.Kind)
	if k.node.Up && !row.leansToWrites && !(row.ScriptFraction >= 0.5) && row.life.runsOut(row.TTLMs) {
		found = append(found, k.expiring(f))
	}
	f.Advice, f.Notes = k.advise(f.Kind)
	return append(found, f)
}

func (t Thresholds) kindOf(row *Row) Kind {
	switch absent := row.Missing() && !row.life.justGone || row.Type == "" && row.MissFraction >= 0.9 && !row.missesMembers(); {
	case row.Size >= BigKey || row.Size >= heavyBytes && t.bytesComeFirst(row):
		return BigAndHot
	case row.leansToWrites:
		return WriteHot
	case absent:
		return MissingKey
	}
	return ReadHot
}

// missesMembers is for a key whose misses may be those of a field or a member.
func (r *Row) missesMembers() bool {
	return len(r.Commands) > 0 && !slices.Contains([]string{"GET", "MGET", "HGETALL", "SMEMBERS"}, r.Commands[0].Name)
}

// bytesComeFirst reports whether only the key's bytes make it hot, or for a cooling key, would if it rose again.
func (t Thresholds) bytesComeFirst(row *Row) bool {
	byOps := *row
	byOps.Bandwidth = Unknown()
	return row.Bandwidth > 0 && !t.isHot(&byOps, row.Ops*max(Number(t.Bandwidth)/row.Bandwidth, 1))
}

func (t Thresholds) describe(k hotKey, kind Kind) string {
	share, ops := units.Percent(k.Share)+" of "+k.node.Label, k.OpsText()+" ops/s"
	switch remedy := k.snapshot.RuleFor(k.Row); {
	case !k.node.Up:
		return fmt.Sprintf("%s was %s, which is now %s.", k.name, share, k.node.State)
	case k.Stale():
		return fmt.Sprintf("%s was %s when it was last seen, %s ago.", k.name, share, units.Millis(k.AgeMs))
	case !t.staysHot(k.Row):
		return fmt.Sprintf("%s is cooling: now %s.", k.name, share)
	case remedy != nil && remedy.Kind == rule.ReplicaReads && k.node.Role == Replica:
		return fmt.Sprintf("%s has moved to the replica %s, at %s, under a %s rule.", k.name, k.node.Label, ops, remedy.Kind)
	case remedy != nil && remedy.Effect == Relieved:
		return fmt.Sprintf("%s is down to %s, %s, under a %s rule.", k.name, ops, share, remedy.Kind)
	case kind == MissingKey:
		return fmt.Sprintf("%s does not exist, yet is %s at %s.", k.name, share, ops)
	case kind == BigAndHot && k.Bandwidth >= Number(t.Bandwidth)*flagSlack:
		return fmt.Sprintf("%s is big (%s) and moves %s on %s at %s.", k.name, k.SizeText(), units.Bandwidth(k.Bandwidth), k.node.Label, ops)
	case kind == BigAndHot:
		return fmt.Sprintf("%s is big (%s) and is %s at %s, %s.", k.name, k.SizeText(), share, ops, k.mix())
	case k.Bandwidth >= Number(t.Bandwidth) && k.Ops < Number(t.Ops):
		return fmt.Sprintf("%s moves %s on %s, %s.", k.name, units.Bandwidth(k.Bandwidth), k.node.Label, k.mix())
	case k.ScriptFraction >= 0.5 && !k.typed():
		return fmt.Sprintf("%s is %s at %s, %s, from a script.", k.name, share, ops, k.mix())
	}
	return fmt.Sprintf("%s is %s at %s, %s.", k.name, share, ops, k.mix())
}

func (k hotKey) mix() string {
	switch {
	case k.WriteFraction.Known(), k.Source == Log:
		return describeMix(k.WriteFraction)
	case k.leansToWrites:
		return "probably mostly writes"
	}
	return "probably mostly reads"
}

func describeMix(writes Number) string {
	switch {
	case !writes.Known():
		return "in an unknown mix"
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

func (k hotKey) evidence() []string {
	rate := k.OpsText() + " ops/s"
	if low, high := units.Count(k.OpsLow), units.Count(k.OpsHigh); low != high {
		rate += " (" + low + " to " + high + ")"
	}
	if k.Bandwidth.Known() {
		rate += " and " + k.BandwidthText()
	}
	lines := []string{fmt.Sprintf("%s, by the %s source.", rate, k.Source)}
	if k.Type != "" {
		lines = append(lines, "Value: "+k.ValueText()+".")
	}
	if replies := k.RepliesText(); replies != "" {
		lines = append(lines, "Replies: "+replies+".")
	}
	for _, list := range []struct {
		title string
		parts []NamedShare
	}{{"Commands", k.Commands}, {"Scripts", k.Scripts}, {"Callers", k.Instances}, {"Clients", k.Callers}, {"Not through the library's type", k.UntypedCallers}} {
		if len(list.parts) > 0 {
			lines = append(lines, list.title+": "+partsText(list.parts)+".")
		}
	}
	for _, entry := range k.Log {
		lines = append(lines, entry.Text())
	}
	return append(lines, k.node.loadText())
}

func (k hotKey) expiring(hot Finding) Finding {
	f := hot
	if f.Kind = ExpiringSoon; f.Severity == Notice {
		f.Severity = Warning
	}
	f.Text = fmt.Sprintf("%s expires in %s, and %s reads/s will then miss at once.", k.name, k.TTLText(), k.OpsText())
	seen := "Nobody has renewed its TTL in the " + units.Duration(k.life.still) + " that it was watched."
	if k.life.lapsed {
		seen = "It has run out before: the application refills it, but does not renew it."
	}
	f.Evidence = append([]string{seen}, hot.Evidence...)
	f.Advice = []Advice{
		{Action: "ttl", Text: "Extend its TTL.", Cost: "The value stays as it is for that much longer."},
		{Text: "Let one caller reload it while the others wait (single flight), and refresh it before it expires.", Cost: "A deploy."},
	}
	return f
}

func slotFindings(s *Snapshot, n *Node) (found []Finding) {
	for _, g := range n.groups[bySlot] {
		if !g.Hot {
			continue
		}
		number, _ := strconv.Atoi(g.Name)
		f := Finding{Kind: HotSlot, Severity: severityOn(n), Node: n.Addr, Slot: &number}
		f.Text = fmt.Sprintf("%s is %s of %s at %s ops/s, over many keys.", capital(g.slotText()), units.Percent(g.Share), n.Label, units.Count(g.Ops))
		if g.DistinctKeys.Known() {
			f.Text = strings.Replace(f.Text, "many keys.", units.Count(g.DistinctKeys)+" keys or more.", 1)
		}
		f.Evidence = []string{
			fmt.Sprintf("Slot %s has %s to %s ops/s, %s. Its busiest key has at most %s.",
				g.Name, units.Count(g.OpsLow), units.Count(g.OpsHigh), describeMix(g.WriteFraction), units.Count(g.largest)),
			n.loadText(),
		}
		if g.CPU.Known() {
			f.Evidence = append(f.Evidence, g.slotStatsText())
		}
		f.Advice = append(s.moveNeighbours(n, number), Advice{
			Text: "Give these keys a finer hash tag, or none, so that they spread over the slots.",
			Cost: "A deploy and a migration. Transactions and scripts then span only the keys that still share a tag.",
		})
		f.Notes = []string{"Keys with one hash tag share one slot, and a slot lives on one node. More nodes will not help, and nor will a remedy for one key."}
		found = append(found, f)
	}
	return found
}

func (g *Group) slotText() string {
	if g.Tag == "" {
		return "slot " + g.Name
	}
	return "the hash tag {" + Key{Text: string(g.Tag)}.Short(60) + "}"
}

func (g *Group) slotStatsText() string {
	return fmt.Sprintf("By the node's own counters, slot %s holds %s keys, moves %s and takes %s of a core.",
		g.Name, units.Count(g.StoredKeys), units.Bandwidth(g.Bandwidth), units.Percent(g.CPU))
}

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
