package model

import (
	"slices"
	"strings"

	"github.com/keyheat/keyheat/model/snapshot"
)

// elementReads answer with a number, or with one element of a collection.
var elementReads = strings.Fields(`
	EXISTS TYPE TTL PTTL STRLEN GETBIT BITCOUNT PFCOUNT HGET HEXISTS HLEN HSTRLEN LINDEX LLEN LPOS
	SISMEMBER SMISMEMBER SCARD ZSCORE ZMSCORE ZRANK ZREVRANK ZCARD ZCOUNT XLEN`)

// partialReads adds up the bytes that reads of parts of keys can be taken to move.
type partialReads struct {
	// ops and bytes are those of the keys whose sizes are known. sizeOps is the sum of each one's rate times its size.
	ops, bytes, sizeOps snapshot.Number
}

func (p *partialReads) add(e *estimate, ops snapshot.Number) {
	// Elements differ in size, and the larger ones may be read more.
	const unevenness = 2
	replyBytes := e.Size
	if len(e.Commands) > 0 && slices.Contains(elementReads, e.Commands[0].Name) && e.Type != "string" {
		// The length is not asked for under an LFU policy.
		replyBytes = min(unevenness*e.Size/max(e.Length.Or(16), 1), e.Size)
	}
	p.ops += ops
	p.bytes += ops * replyBytes
	p.sizeOps += ops * e.Size
}

// bytesWith takes the keys whose sizes are not known to be read as the others are.
func (p *partialReads) bytesWith(allOps, usualSize snapshot.Number) snapshot.Number {
	return p.bytes + max(allOps-p.ops, 0)*usualSize*(p.bytes/p.sizeOps).Or(1)
}

// accountForSampledBytes adds up the sample's requests, and the replies that the sizes of its keys imply. A sample sees no replies.
func accountForSampledBytes(u *snapshot.UnexplainedLoad, q *nodeQuery, sample *scaledSample, keys []estimate) {
	// framing is the bytes of the protocol around one key's request and its reply.
	const framing = 50
	// A key is suspected only if it is this many times the usual size.
	const outlier = 4
	var (
		perWeight = snapshot.Number(sample.represented * sample.nodeOps / sample.total.ops)
		usualSize = q.node.sample.bigKeys.sizes.value()
		left      = q.view.Signals.ClientBytes - perWeight*snapshot.Number(sample.total.requestBytes+framing*sample.total.accesses)
		// wholeReads ends as the reads of whole values whose sizes are not known.
		wholeReads     = perWeight * snapshot.Number(sample.total.wholeValues)
		allPartialOps  = perWeight*snapshot.Number(sample.total.reads) - wholeReads
		partial        partialReads
		suspect        *estimate
		suspectedBytes snapshot.Number
	)
	for i := range keys {
		e := &keys[i]
		if !e.Size.Known() || e.OpsLow == 0 && !e.notable {
			continue
		}
		whole := (e.Ops * e.wholeValueFraction).Or(0)
		inParts := max(e.Reads.Or(e.Ops)-whole, 0)
		wholeReads -= whole
		uncertainOps := whole + inParts
		switch {
		case e.Bandwidth.Known() && !e.Derived.Bandwidth:
			left -= e.Bandwidth
			allPartialOps -= inParts
			continue
		case e.OpsLow > 0:
			left -= whole * e.Size
			partial.add(e, inParts)
			uncertainOps = inParts
		default:
			allPartialOps -= inParts
		}
		// A key is cleared only if even the top of its interval is too small.
		if most := uncertainOps / e.Ops * min(e.OpsHigh, 4*e.Ops) * e.Size; most > suspectedBytes && e.Size >= outlier*usualSize {
			suspect = e
			suspectedBytes = most
		}
	}
	left = max(left-max(wholeReads, 0)*usualSize, 0)
	u.UncertainBytes = left
	if float64(suspectedBytes) >= q.thresholds.Bandwidth/2 && suspectedBytes >= left/2 {
		u.Bytes = left
		u.BytesSuspect = new(suspect.Row)
		return
	}
	u.Bytes = max(left-partial.bytesWith(allPartialOps, usualSize), 0)
	if key := heaviestOf(keys); key != nil && float64(key.Bandwidth) >= q.thresholds.Bandwidth/2 {
		leaveOverBytesOf(key, u, q)
	}
}

// accountForRankedBytes leaves over what the rankings did not meet.
func accountForRankedBytes(u *snapshot.UnexplainedLoad, q *nodeQuery, metBytes snapshot.Number, keys []estimate) {
	if metBytes == 0 {
		return
	}
	u.Bytes = max(q.view.Signals.ClientBytes-metBytes, 0)
	if key := heaviestOf(keys); key != nil && key.Bandwidth >= u.Bytes/16 && key.OpsHigh >= 1.5*key.Ops {
		leaveOverBytesOf(key, u, q)
	}
}

// heaviestOf returns nil if no key's bytes are known.
func heaviestOf(keys []estimate) (heaviest *estimate) {
	for i := range keys {
		if e := &keys[i]; e.Bandwidth > 0 && (heaviest == nil || e.Bandwidth > heaviest.Bandwidth) {
			heaviest = e
		}
	}
	return heaviest
}

// leaveOverBytesOf is for a key of which only a few large replies were seen. They prove no rate, so
// the rest of the bytes may be its own too. The diagnosis discounts the key's bytes if it is hot.
func leaveOverBytesOf(key *estimate, u *snapshot.UnexplainedLoad, q *nodeQuery) {
	u.Bytes = min(u.Bytes+key.Bandwidth, q.view.Signals.ClientBytes)
	u.BytesSuspect = new(key.Row)
}
