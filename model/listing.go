package model

import (
	"math"
	"strings"
)

// listing is the collections of one window, beside the node's exact totals.
// Those bound what a key can be doing: it has no more reads, and no more
// writes, than its node has on keys of its type.
type listing struct {
	parts       span
	usage, node Usage
	commands    []groupCount
	// counts is set if the server gives rates itself.
	counts, live, isReplica bool
	replicas                int
	age                     Number
}

// family is the node's commands that could be on a key of some type.
type family struct{ reads, writes, cpuPerCall, scripts Number }

func (l *listing) family(keyType OptionalString) family {
	if len(l.commands) == 0 {
		all := ratio(l.node.Ops, l.node.Seconds).Or(0)
		return family{all, all, Unknown(), 0}
	}
	var calls, writes, cpu, scripts float64
	for _, c := range l.commands {
		if strings.HasPrefix(c.name, "EVAL") || strings.HasPrefix(c.name, "FCALL") {
			scripts += c.ops
		}
		if c.tag != "" && (c.tag == AnyType || c.tag == string(keyType) || keyType == "" || keyType == "none") {
			calls, writes, cpu = calls+c.ops, writes+c.writes, cpu+c.cpu
		}
	}
	return family{ratio(calls-writes, l.node.Seconds), ratio(writes, l.node.Seconds), ratio(cpu, calls), ratio(scripts, l.node.Seconds)}
}

// unseenScripts is the rate of scripts, if the collections lack most of the node's
// bytes. A collection has only the keys that a script's call declares.
func (l *listing) unseenScripts() Number {
	if ratio(l.usage.NetOut, l.usage.Seconds) < ratio(l.node.NetIn+l.node.NetOut-l.node.NetReplication, l.node.Seconds)/2 && !l.counts {
		return l.family("").scripts
	}
	return 0
}

func (l *listing) row(count *keyCount, addr string, facts KeyInfo) candidate {
	c := candidate{Row: *UnknownRow(newKey(count.name, count.db, addr)), id: count.id}
	c.Source, c.AgeMs, c.Truncated = Hotkeys, l.age, count.truncated
	nodeOps, f := ratio(l.node.Ops, l.node.Seconds).Or(0), l.family(facts.Type)
	if l.counts {
		margin := ratio(count.missed, l.usage.Seconds)
		c.Ops = ratio(count.ops, l.usage.Seconds)
		c.OpsLow, c.OpsHigh = max(c.Ops-margin, 0), c.Ops+margin
		c.surely = c.OpsLow
	} else {
		l.derive(&c, count, facts, f)
	}
	for _, rate := range []*Number{&c.Ops, &c.OpsLow, &c.OpsHigh, &c.surely} {
		*rate = min(rate.Or(0), nodeOps, f.reads+f.writes)
	}
	c.Share = ratio(float64(c.Ops), float64(nodeOps)).Or(0)

	least, most := max(1-f.reads/c.OpsLow, 0), min(f.writes/c.OpsLow, 1)
	if c.setWrites((least + most) / 2); !(most-least <= 0.25) {
		c.WriteFraction, c.Reads, c.Writes = Unknown(), Unknown(), Unknown()
		c.leansToWrites = f.writes >= c.Ops/2 && (f.reads < c.Ops || f.writes > f.reads)
	}
	return c
}

// derive works a rate out from bytes and CPU, which are all that Redis's list has.
func (l *listing) derive(c *candidate, count *keyCount, facts KeyInfo, f family) {
	const leastSighted = 3
	total := ratio(l.usage.NetOut, l.usage.Seconds)
	// INFO's bytes are exact and fresh, unless many belong to commands without a key.
	if exact := ratio(l.node.NetIn+l.node.NetOut, l.node.Seconds); exact < 1.5*total {
		total = exact
	}
	share := min(ratio(count.requestBytes, l.usage.NetOut), 1).Or(0)
	c.Bandwidth, c.CPU, c.Derived.Ops = share*total.Or(0), ratio(count.cpu, l.usage.Seconds), true

	byCPU := l.steadyCPU(count) / f.cpuPerCall
	if !(byCPU > 0) {
		// A command's microseconds are divided among its keys, and rounded down.
		byCPU = share * (f.reads + f.writes)
	}
	l.rateFromBytes(c, facts, f, byCPU)

	var inspected float64
	for _, p := range l.parts {
		inspected += p.sample.lines
	}
	sightings := ratio(float64(share*c.Ops)*inspected, float64(c.Bandwidth)).Or(0)
	// A collection is one short stretch of time, so more sightings never make it exact.
	chance := Number(1.1 + 2/math.Sqrt(float64(sightings)))
	c.OpsLow, c.OpsHigh, c.surely = c.OpsLow/chance, c.OpsHigh*chance, c.surely/chance
	if sightings < leastSighted {
		c.surely = 0
	}
	// A replica's list has its primary's writes too.
	if l.isReplica {
		own := max(1-ratio(l.node.NetReplication, l.node.Seconds)/c.Bandwidth, 0)
		c.OpsLow, c.surely = c.OpsLow*own, c.surely*own
	}
}

// steadyCPU discounts one collection's spike: a command that the kernel interrupts is charged for the wait.
func (l *listing) steadyCPU(count *keyCount) Number {
	cpu := ratio(count.cpu, l.usage.Seconds)
	if l.live && len(l.parts) > 1 {
		for at := range 2 {
			one := l.parts[at : at+1]
			cpu = min(cpu, 1.5*ratio(one.count(count.id).cpu, one.usage().Seconds))
		}
	}
	return cpu
}

// rateFromBytes takes a command on a string to move all of it, which gives the bytes of each.
// Any other key has the rate that its CPU suggests, within what the largest and the smallest command would need.
func (l *listing) rateFromBytes(c *candidate, facts KeyInfo, f family, byCPU Number) {
	// framing is the bytes of a GET and its reply, beside the key and the value. Other commands differ by some.
	const framing, spread = 25, 12
	bare, size, doubt := Number(len(c.Raw)+framing), facts.size(), Number(spread)
	if facts.Type == "none" {
		size = 0
	} else if facts.Type == "string" && !facts.Length.Known() {
		// Its memory holds the name and a header too, and is rounded up by as much as a quarter.
		const header = 28
		size = 0.9 * max(size-Number(len(c.Raw))-header, 0)
		doubt += min(size, spread) + size/8
	}
	whole, partial := (c.Bandwidth / (bare + size)).Or(0), ratio(l.node.Partial, l.node.Seconds).Or(f.reads+f.writes)
	isString := (facts.Type == "string" || facts.Type == "none") && size.Known()
	if !isString || byCPU > 2*whole && byCPU < 1.5*partial {
		c.OpsLow, c.OpsHigh = whole/Number(1+l.replicas), c.Bandwidth/bare
		c.Ops = min(max(byCPU, whole), c.OpsHigh)
		c.surely = c.Ops
		return
	}
	// A write is charged again for each replica that it goes to.
	again := Number(l.replicas) * (bare + size - 8) / (bare + size)
	fewestWrites, mostWrites := max(whole-f.reads, 0)/(1+again), min(whole/(1+again), f.writes)
	low, high := whole-again*mostWrites, whole-again*min(fewestWrites, mostWrites)
	c.Ops, c.surely = (low+high)/2, low
	// The call of a script is some times the size of a plain command.
	c.OpsLow = max(low*(bare+size)/(bare+size+doubt)-3*f.scripts, low/4)
	c.OpsHigh = min(high*(bare+size)/(bare+size-doubt)+partial, c.Bandwidth/(bare-spread))
}
