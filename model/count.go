package model

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// keyID stands for a key in a database. The seed is random, so a collision
// cannot be arranged, and among the keys in view is too unlikely to matter.
func keyID(seed maphash.Seed, name []byte, db int) uint64 {
	return mixDB(maphash.Bytes(seed, name), db)
}

func mixDB(nameHash uint64, db int) uint64 {
	const oddMixer = 0x9e3779b97f4a7c15
	return nameHash + uint64(db)*oddMixer
}

// keyCount is a key's weighted traffic in some span of time.
type keyCount struct {
	id   uint64
	name string
	// ops is a lower bound, which is at most missed too low.
	ops, missed float64
	keyDetail
}

// keyDetail is what is counted beside a key's ops.
type keyDetail struct {
	db        int
	truncated bool
	// batches and runs count those that held the key.
	batches, runs int32

	writes, inScript, wholeValues, requestBytes float64
	misses                                      float64
	// Only the tap knows these. They never reached the server, but are among ops.
	local, shed float64
	replies     replies
	// bulk adds to its ops where keys are ranked, so that a large one keeps its place however rare it is.
	bulk float64
	// Only HOTKEYS knows this, in seconds.
	cpu float64
	// caller is one of those that were seen.
	caller string

	// With y the key's weight in a batch and x the batch's, these are the sums
	// of y*y and y*x, from which the variance between batches follows.
	squares, products float64

	commands commandMix
}

// replies is what a capture or a log knows of a key's.
type replies struct {
	// Misses are known of so many lookups, errors of those judged, and latencies of those timed.
	lookups, judged, timed float64
	bytes, errors          float64
	seconds, slowest       float64
}

func (r *replies) add(other *replies, scale float64) {
	r.lookups += scale * other.lookups
	r.judged += scale * other.judged
	r.timed += scale * other.timed
	r.bytes += scale * other.bytes
	r.errors += scale * other.errors
	r.seconds += scale * other.seconds
	r.slowest = max(r.slowest, other.slowest)
}

// served is the ops that reached the server. Rounding may leave a trace where there is none.
func (c *keyCount) served() float64 {
	if served := c.ops - c.local - c.shed; served > 1e-9*c.ops {
		return served
	}
	return 0
}

func (c *keyCount) add(other *keyCount, scale float64) {
	c.ops += scale * other.ops
	c.batches += other.batches
	c.runs += other.runs
	c.writes += scale * other.writes
	c.inScript += scale * other.inScript
	c.wholeValues += scale * other.wholeValues
	c.requestBytes += scale * other.requestBytes
	c.misses += scale * other.misses
	c.replies.add(&other.replies, scale)
	c.local += scale * other.local
	c.shed += scale * other.shed
	c.cpu += scale * other.cpu
	c.bulk += scale * other.bulk
	c.caller = cmp.Or(c.caller, other.caller)
	c.squares += scale * scale * other.squares
	c.products += scale * scale * other.products
	for i, name := range other.commands.names {
		if name != "" {
			c.commands.add(name, float32(scale)*other.commands.weights[i])
		}
	}
}

// sampleTotal is the sample that some key counts are part of.
type sampleTotal struct {
	ops float64 // weighted
	// lines, runs and batches are as seen, unweighted. Empty batches do not count.
	lines, runs, batches float64
	// The sums of the squared weight of each batch, and of each line.
	batchSquares, lineSquares float64
	// floor is the most that a key without a count can weigh.
	floor float64
}

func (t *sampleTotal) add(other sampleTotal, scale float64) {
	t.ops += scale * other.ops
	t.lines += other.lines
	t.runs += other.runs
	t.batches += other.batches
	t.batchSquares += scale * scale * other.batchSquares
	t.lineSquares += scale * scale * other.lineSquares
	t.floor += scale * other.floor
}

// commandMix holds the main commands on a key. A fifth takes the place of the
// lightest, so each weight is a lower bound.
type commandMix struct {
	names   [4]string
	weights [4]float32
}

func (m *commandMix) add(name string, weight float32) {
	lightest := 0
	for i := range m.names {
		if m.names[i] == name || m.names[i] == "" {
			m.names[i] = name
			m.weights[i] += weight
			return
		}
		if m.weights[i] < m.weights[lightest] {
			lightest = i
		}
	}
	if weight >= m.weights[lightest] {
		m.names[lightest], m.weights[lightest] = name, weight
	}
}

func (m *commandMix) parts(ops float64) []NamedShare {
	parts := make([]NamedShare, 0, len(m.names))
	for i, name := range m.names {
		if name != "" {
			parts = append(parts, NamedShare{name, min(ratio(float64(m.weights[i]), ops), 1)})
		}
	}
	sortParts(parts)
	return parts
}

func sortParts(parts []NamedShare) {
	slices.SortFunc(parts, func(a, b NamedShare) int { return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Name, b.Name)) })
}
