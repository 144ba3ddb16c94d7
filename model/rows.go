package model

import (
	"slices"
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/slot"
)

// candidate is a row as one source sees it.
type candidate struct {
	Row
	id    uint64
	count keyCount
	// notable is set if its bytes or its CPU earn it a place that its rate would not.
	notable bool
	// surely is the least rate that chance alone leaves room for, in a row from HOTKEYS.
	surely Number
	// In a row from a capture, sampled is the share of the connections that were followed, and replySize that of the value, if it is read whole.
	sampled, replySize Number
}

func newCandidate(count *keyCount, addr string, ops Number) candidate {
	c := candidate{Row: *UnknownRow(newKey(count.name, count.db, addr)), id: count.id, count: *count, sampled: 1, replySize: Unknown()}
	c.Truncated, c.Ops, c.Commands = count.truncated, ops, count.commands.parts(count.served())
	c.SeenFrom = OptionalString(escape.Text(count.caller))
	c.ScriptFraction = min(ratio(count.inScript, count.served()), 1).Or(0)
	c.setWrites(min(ratio(count.writes, count.served()), 1).Or(0))
	return c
}

func (r *Row) setWrites(fraction Number) {
	r.WriteFraction, r.Writes, r.leansToWrites = fraction, r.Ops*fraction, fraction >= 0.5
	r.Reads = r.Ops - r.Writes
}

func findCandidate(all []candidate, id uint64) *candidate {
	for i := range all {
		if all[i].id == id {
			return &all[i]
		}
	}
	return nil
}

// rows ranks a node's keys, and completes its view with what the sources show.
func (m *Model) rows(n *node, sample *sampled, view *Node, now time.Time, window Window) []Row {
	candidates := m.withTapped(m.sampledRows(n, sample, now, window), n, view, now, window)
	candidates = m.withOverheard(candidates, n, view, now, window)
	candidates = m.withHeavy(candidates, n, sample, view, now, window)
	candidates = m.withMeasured(candidates, n, sample, view, now, window)
	m.explainByInput(n, view, window)
	m.explainByTap(n, view, window)
	rows := make([]Row, 0, len(candidates))
	n.leaders = n.leaders[:0]
	for i := range candidates {
		c := &candidates[i]
		flag, t := latch{hotFlag, window, c.id}, m.config.Thresholds
		// A flag is held through a lull, as between two batches.
		if c.Demand() == 0 && !n.latches.isUp(flag, now) {
			continue
		}
		p := n.follow(c, len(rows), now, window)
		p.describe(&c.Row, now)
		m.complete(c, view)
		raise := c.CopyOf == nil && t.provesHot(c, window)
		c.pending = raise && window != Whole && n.reading.Probes && p.awaitsFacts(now)
		c.Hot = c.CopyOf == nil && n.latches.hold(flag, raise && !c.pending, t.staysHot(&c.Row), now)
		if p != nil && window == Live {
			c.pending = c.pending || p.justSuspected(t.looksHot(&c.Row), now)
		}
		if p != nil {
			p.urgent = c.Hot || c.notable || t.isHot(&c.Row, 2*c.Ops)
		}
		rows = append(rows, c.Row)
	}
	n.latches.dropUnlisted(window, candidates)
	n.trimProfiles()
	n.scales.review(rows, view, m.config.Thresholds, now)
	return rows
}

// complete adds what follows from the key's name, its facts and its node.
func (m *Model) complete(c *candidate, view *Node) {
	if c.allowForSampling(); c.Type == "" && !c.Size.Known() {
		c.Size, c.Derived.Size = c.replySize, c.replySize.Known()
	}
	if derived := bandwidth(&c.Row, &c.count, view); derived > c.Bandwidth.Or(-1) && (c.Source == Sample && !c.BytesOut.Known() || !c.Bandwidth.Known()) {
		c.Bandwidth, c.Derived.Bandwidth = derived, true
	}
	if !c.CPU.Known() {
		c.CPU = c.Ops * view.cpuPerCall(c.Commands)
		c.Derived.CPU = c.CPU.Known()
	}
	// Taking from a stock figure reads it first.
	c.leansToWrites = c.leansToWrites || c.TypedFraction >= 0.5 && c.WriteFraction >= 0.25
	c.CopyOf = m.originalOf(c.Key)
	c.Pattern = escape.Key(m.grouper.patterns.Of(string(c.Raw)))
	if m.grouper.cluster && !c.Truncated {
		c.Slot = new(slot.Of(string(c.Raw)))
	}
	for _, entry := range view.Log {
		if entry.Key != nil && entry.Key.Raw == c.Raw {
			c.Log = append(c.Log, entry)
		}
	}
}

// cpuPerCall is the node's mean for a mix of commands.
func (n *Node) cpuPerCall(mix []NamedShare) Number {
	var cpu, weight Number
	for _, part := range mix {
		name, _, _ := strings.Cut(part.Name, " ")
		if at := slices.IndexFunc(n.Commands, func(r Rate) bool { return strings.EqualFold(r.Name, name) }); at >= 0 {
			cpu, weight = cpu+part.Share*n.Commands[at].CPU/n.Commands[at].PerSec, weight+part.Share
		}
	}
	return ratio(float64(cpu), float64(weight))
}

// bandwidth is a lower estimate. A sample shows requests but no replies, so a
// reply counts only when it is the whole value, whose size a probe gives.
func bandwidth(row *Row, count *keyCount, node *Node) Number {
	if count.requestBytes+count.wholeValues == 0 && row.Source != Sample {
		return Unknown()
	}
	requests := row.Ops * ratio(count.requestBytes, count.served())
	// Long names can be a load by themselves, and the longest are never probed.
	if count.wholeValues == 0 || row.Missing() || !row.Size.Known() && requests >= 1e6 {
		return requests
	}
	replies := row.Ops * ratio(count.wholeValues, count.served()) * row.Size
	return requests + min(replies, node.NetOut.Or(replies))
}
