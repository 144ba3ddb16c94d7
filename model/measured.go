package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
)

// HotkeysReport is one reading of a server's own list of its heaviest keys.
// Its figures are rates.
type HotkeysReport struct {
	End time.Time
	// Length is the time that it stands for, which may be more than it ran.
	Length time.Duration
	Keys   []HotkeysEntry
	// Counts is set if the keys have Ops. Otherwise they have Bytes and CPU.
	Counts bool
	// Bytes and CPU are those of all commands with a key. Inspected is how many
	// bytes of them the server looked at, in all.
	Bytes, CPU, Inspected float64
}

// HotkeysEntry is one key in a collection.
type HotkeysEntry struct {
	Key string
	DB  int
	// Ops may be off by OpsError either way.
	Ops, OpsError, Bytes, CPU float64
}

// measured is a node's collections. In their slices a key's ops are only its
// weight in the ranking, unless the server counts.
type measured struct {
	history history
	counts  bool
}

// AddHotkeysReport records what HOTKEYS found.
func (m *Model) AddHotkeysReport(addr string, c HotkeysReport) {
	m.update(addr, func(n *node) {
		seconds := c.Length.Seconds()
		s := &slice{
			start: c.End.Add(-c.Length), end: c.End, sample: sampleTotal{lines: c.Inspected},
			usage: Usage{Seconds: seconds, NetOut: c.Bytes * seconds, CommandCPU: c.CPU * seconds},
		}
		for _, k := range c.Keys {
			count := keyCount{id: keyID(m.seed, []byte(k.Key), k.DB), name: k.Key[:min(len(k.Key), MaxKeyBytes)], ops: k.Ops * seconds, missed: k.OpsError * seconds}
			count.keyDetail = keyDetail{db: k.DB, truncated: len(k.Key) > MaxKeyBytes, requestBytes: k.Bytes * seconds, cpu: k.CPU * seconds}
			if !c.Counts {
				count.ops = float64(ratio(k.Bytes, c.Bytes).Or(0)+ratio(k.CPU, c.CPU).Or(0)) * seconds
			}
			s.keys = append(s.keys, count)
		}
		n.measured.counts = c.Counts
		n.measured.history = append(n.measured.history, s).compact(m.config.Start, &m.merger, allowance{keys: min(m.keysPerSlice(), 64)})
	})
}

// withMeasured adds what HOTKEYS knows. It gives the rates only where no other
// source does, since it has to derive them.
func (m *Model) withMeasured(rows []candidate, n *node, sample *sampled, view *Node, now time.Time, window Window) []candidate {
	const (
		lapses     = 10 * time.Second
		notableCPU = 0.05
	)
	h := n.measured.history
	if len(h) == 0 || now.Sub(h[len(h)-1].end) > max(window.length(), lapses) || !view.Up && len(rows) > 0 {
		return rows
	}
	parts := h.last(window.length())
	exact := n.history.last(window.length())
	list := listing{
		parts: parts, usage: parts.usage(), counts: n.measured.counts, live: window == Live, age: millis(now.Sub(parts[0].end)),
		node: exact.usage(), commands: exact.groups(byCommand), replicas: n.reading.Replicas, isReplica: view.Role == Replica,
	}
	counts, _ := m.merger.merge(parts)
	counts = counts[:min(len(counts), m.estimatedRows(n))]
	trends := h.trendCells(now, m.config.Start, window)
	sampling, others := sample != nil && sample.sound, len(rows)
	if !sampling && view.Up {
		if scripts := list.unseenScripts(); scripts >= Number(m.config.Thresholds.MinOps) {
			view.Blind = cmp.Or(view.Blind, "it runs "+units.Count(scripts)+" scripts a second, whose undeclared keys only a sample shows")
		}
	}
	for _, count := range counts {
		facts := UnknownKeyInfo(now)
		if p := n.profiles[count.id]; p != nil {
			facts = p.facts
		}
		c := list.row(count, n.addr, facts)
		c.notable = c.OpsLow > 0 && (c.Bandwidth >= Number(m.config.Thresholds.Bandwidth)/2 || c.CPU >= notableCPU)
		switch row := findCandidate(rows[:others], count.id); {
		case row != nil && row.outweighs(&c, sampling):
			row.takeMeasuresFrom(&c)
		case row != nil:
			c.Commands, c.SeenFrom, c.Trend = row.Commands, row.SeenFrom, row.Trend
			c.TapOps, c.Local, c.Shed, c.MissFraction = row.TapOps, row.Local, row.Shed, row.MissFraction
			c.ScriptFraction = row.ScriptFraction
			c.setWrites(row.WriteFraction)
			*row = c
		case !sampling && (c.OpsLow > 0 || view.Ops >= noticeableOps) || c.notable:
			if sampling {
				c.capAt(sample.unlisted())
			}
			c.Trend = trends.scaledTo(count, c.Ops, list.usage.Seconds)
			rows = append(rows, c)
		}
	}
	slices.SortStableFunc(rows, func(a, b candidate) int { return cmp.Compare(b.Demand(), a.Demand()) })
	return rows
}

// outweighs reports whether the row's rate is better founded than the one that HOTKEYS implies.
func (c *candidate) outweighs(measured *candidate, sampling bool) bool {
	if c.Source.IsExact() && c.OpsHigh <= 2*c.Ops {
		return true
	}
	return sampling && (c.Source.IsExact() || c.count.batches >= hotBatches || !measured.notable)
}

// takeMeasuresFrom leaves out a measure that is older than the key's cooling.
func (c *candidate) takeMeasuresFrom(measured *candidate) {
	if measured.OpsLow > 2*c.OpsHigh {
		return
	}
	c.CPU, c.notable = measured.CPU, c.notable || measured.notable
	// A sample's figure is the fresher, where it knows the replies.
	if !c.Bandwidth.Known() && c.count.wholeValues+c.count.writes < c.count.served()/2 {
		c.Bandwidth = measured.Bandwidth
	}
}

func (c *candidate) capAt(most Number) {
	if c.OpsLow > most {
		c.Bandwidth, c.CPU = c.Bandwidth*most/c.OpsLow, c.CPU*most/c.OpsLow
	}
	c.setOps(min(c.Ops, most))
	c.OpsLow, c.OpsHigh, c.surely = min(c.OpsLow, most), min(c.OpsHigh, most), min(c.surely, most)
}

// scaledTo draws a key's trend from its weights, which go with its rate.
func (cells trendCells) scaledTo(key *keyCount, ops Number, seconds float64) (trend Trend) {
	for at, cell := range cells {
		then, length := cell.count(key.id), cell.usage().Seconds
		change := ratio(then.requestBytes, key.requestBytes).Or(ratio(then.ops, key.ops))
		trend[at] = ops * change * ratio(seconds, length)
	}
	return trend
}
