package model

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Collection is one reading of a server's own list of its heaviest keys.
// Its figures are rates.
type Collection struct {
	End time.Time
	// Length is the time that it stands for, which may be more than it ran.
	Length time.Duration
	Keys   []Measure
	// Counts is set if the keys have Ops. Otherwise they have Bytes and CPU.
	Counts bool
	// Bytes and CPU are those of all commands with a key. Inspected is how many
	// bytes of them the server looked at, in all.
	Bytes, CPU, Inspected float64
}

// Measure is one key in a collection.
type Measure struct {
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

// AddCollection records what HOTKEYS found.
func (m *Model) AddCollection(addr string, c Collection) {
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
		lapses       = 10 * time.Second
		notableShare = 0.05
	)
	h := n.measured.history
	if len(h) == 0 || now.Sub(h[len(h)-1].end) > max(window.length(), lapses) || !view.Up && len(rows) > 0 {
		return rows
	}
	parts := h.last(window.length())
	list := listing{parts: parts, usage: parts.usage(), counts: n.measured.counts, node: view.usage, age: millis(now.Sub(parts[0].end))}
	if !view.Up {
		list.node = n.history.last(window.length()).usage()
	}
	counts, _ := m.merger.merge(parts)
	counts = counts[:min(len(counts), m.rowsPerNode())]
	trends := h.trendCells(now, m.config.Start, window)
	sampling, others := sample != nil && sample.sound, len(rows)
	for _, count := range counts {
		facts := NoFacts(now)
		if p := n.profiles[count.id]; p != nil {
			facts = p.facts
		}
		c := list.row(count, n.addr, facts)
		c.notable = max(ratio(count.requestBytes, list.usage.NetOut).Or(0), ratio(count.cpu, list.usage.CommandCPU).Or(0)) >= notableShare
		switch row := findCandidate(rows[:others], count.id); {
		case row != nil && (row.Source == TapSource && row.OpsHigh <= 2*row.Ops || sampling && (row.count.batches >= hotBatches || !c.notable)):
			row.takeMeasuresFrom(&c)
		case row != nil:
			c.Commands, c.SeenFrom, c.Trend = row.Commands, row.SeenFrom, row.Trend
			c.TapOps, c.Local, c.Shed, c.MissFraction = row.TapOps, row.Local, row.Shed, row.MissFraction
			*row = c
		case !sampling || c.notable:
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

func (c *candidate) capAt(most Figure) {
	if c.OpsLow > most {
		c.Bandwidth, c.CPU = c.Bandwidth*most/c.OpsLow, c.CPU*most/c.OpsLow
	}
	c.setOps(min(c.Ops, most))
	c.OpsLow, c.OpsHigh, c.surely = min(c.OpsLow, most), min(c.OpsHigh, most), min(c.surely, most)
}

// scaledTo draws a key's trend from its weights, which go with its rate.
func (cells trendCells) scaledTo(key *keyCount, ops Figure, seconds float64) (trend Trend) {
	for at, cell := range cells {
		then, length := cell.count(key.id), cell.usage().Seconds
		change := ratio(then.requestBytes, key.requestBytes).Or(ratio(then.ops, key.ops))
		trend[at] = ops * change * ratio(seconds, length)
	}
	return trend
}

// listing is the collections of one window, beside the node's exact totals.
type listing struct {
	parts       span
	usage, node Usage
	counts      bool
	age         Figure
}

func (l *listing) row(count *keyCount, addr string, facts Facts) candidate {
	c := candidate{Row: *UnseenRow(newKey(count.name, count.db, addr)), id: count.id}
	c.Source, c.AgeMs, c.Truncated = Hotkeys, l.age, count.truncated
	nodeOps := ratio(l.node.Ops, l.node.Seconds).Or(0)
	if l.counts {
		c.Ops = min(ratio(count.ops, l.usage.Seconds), nodeOps)
		margin := ratio(count.missed, l.usage.Seconds)
		c.OpsLow, c.OpsHigh = max(c.Ops-margin, 0), min(c.Ops+margin, nodeOps)
		c.surely = c.OpsLow
	} else {
		l.derive(&c, count, facts, nodeOps)
	}
	c.Share = ratio(float64(c.Ops), float64(nodeOps)).Or(0)

	// The key can have no more reads, and no more writes, than its node has.
	writes := ratio(l.node.Writes, l.node.Seconds)
	least, most := max(1-(nodeOps-writes)/c.Ops, 0), min(writes/c.Ops, 1)
	if c.setWrites((least + most) / 2); !(most-least <= 0.2) {
		c.WriteFraction, c.Reads, c.Writes = Unknown(), Unknown(), Unknown()
		c.leansToWrites = least >= 0.5 || most >= 0.5 && writes > nodeOps/2
	}
	return c
}

// derive works a rate out from bytes and CPU. A command on a string mostly moves
// all of it, which gives the bytes of each. For other keys there is only their
// share of the CPU, between what the largest and the smallest command would need.
func (l *listing) derive(c *candidate, count *keyCount, facts Facts, nodeOps Figure) {
	const (
		// The bytes of a GET and its reply, beside the key and the value.
		framing = 25
		// Commands other than GET have a few bytes more or less.
		framingError = 12
		leastSighted = 3
	)
	total := ratio(l.usage.NetOut, l.usage.Seconds)
	// INFO's bytes are exact and fresh, unless many belong to commands without a key.
	if exact := ratio(l.node.NetIn+l.node.NetOut-l.node.NetReplication, l.node.Seconds); exact < 1.5*total {
		total = max(exact, 0)
	}
	share := min(ratio(count.requestBytes, l.usage.NetOut), 1).Or(0)
	c.Bandwidth, c.CPU, c.Derived.Ops = share*total.Or(0), ratio(count.cpu, l.usage.Seconds), true

	smallest, size := Figure(len(count.name)+framing), facts.size()
	if facts.Type == "none" {
		size = 0
	}
	whole, most := (c.Bandwidth / (smallest + size)).Or(0), c.Bandwidth/(smallest-framingError)
	byCPU := nodeOps * ratio(count.cpu, l.usage.CommandCPU).Or(0)
	if byCPU == 0 {
		// A command's microseconds are divided among its keys, and rounded down.
		byCPU = nodeOps * share
	}
	c.Ops, c.OpsLow, c.OpsHigh = min(max(byCPU, whole), most), whole, most
	if facts.Type == "string" || facts.Type == "none" {
		partial := ratio(l.node.Partial, l.node.Seconds).Or(nodeOps)
		if !(byCPU > 2*whole && byCPU < 1.5*partial) && size.Known() {
			c.Ops = whole
		}
		c.OpsHigh = min(max(c.Bandwidth/(smallest+size-framingError)+partial, c.Ops), most).Or(most)
	}
	c.OpsLow = min(c.Bandwidth/(smallest+size+framingError), c.Ops).Or(0)

	var inspected float64
	for _, p := range l.parts {
		inspected += p.sample.lines
	}
	sightings := ratio(float64(share*c.Ops)*inspected, float64(c.Bandwidth)).Or(0)
	// A collection is one short stretch of time, so more sightings never make it exact.
	chance := Figure(1.1 + 2/math.Sqrt(float64(sightings)))
	c.Ops, c.OpsLow, c.OpsHigh = min(c.Ops, nodeOps), min(c.OpsLow, nodeOps)/chance, min((c.OpsHigh*chance).Or(0), nodeOps)
	if sightings >= leastSighted {
		c.surely = c.Ops / chance
	}
}
