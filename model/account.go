package model

import (
	"slices"
	"strings"

	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
)

// account checks the keys that were seen against the node's exact commands, bytes and CPU.
func account(q *nodeQuery, all *reconciled, keys []estimate) (u snapshot.UnexplainedLoad) {
	if all.widest == nil || !q.view.Ops.Known() {
		return u
	}
	u.Source = all.widest.source
	u.Ops = all.widest.unexplainedOps
	recent := q.node.polled.last(max(q.window.Length(), spikeMemory)).usage()
	u.InSpikes = max(q.usage.perSecond(q.usage.Spike), recent.perSecond(recent.Spike)) >= u.Ops/2
	u.NodeOps = max(q.view.Ops, recent.perSecond(recent.Ops).Or(0))
	// The other sources measure each key's bytes. A sample sees no replies.
	if all.groups != nil && all.groups.method == sampled {
		accountForBytes(&u, q, all.groups.everyKey, keys)
	}
	u.CPU, u.CPUCommand = unexplainedCPU(q, all.groups, keys)
	return u
}

// accountForBytes adds up the sample's requests, and the replies that the sizes of its keys imply.
func accountForBytes(u *snapshot.UnexplainedLoad, q *nodeQuery, sample *scaledSample, keys []estimate) {
	// framing is the bytes of the protocol around one key's request and its reply.
	const framing = 50
	var (
		perWeight = snapshot.Number(sample.represented * sample.nodeOps / sample.total.ops)
		usualSize = q.node.sample.bigKeys.sizes.value()
		left      = q.view.Signals.ClientBytes - perWeight*snapshot.Number(sample.total.requestBytes+framing*sample.total.accesses)
		// These are the reads, of whole values and of parts, whose keys' sizes are not known.
		wholeReads   = perWeight * snapshot.Number(sample.total.wholeValues)
		partialReads = perWeight*snapshot.Number(sample.total.reads) - wholeReads
		// possible is the most that the reads of parts could move, and suspect is the key that could move most.
		possible, suspectBytes snapshot.Number
		suspect                *estimate
	)
	for i := range keys {
		e := &keys[i]
		if !e.Size.Known() || e.OpsLow == 0 && !e.notable {
			continue
		}
		whole := (e.Ops * e.wholeValueFraction).Or(0)
		partial := max(e.Reads.Or(e.Ops)-whole, 0)
		wholeReads -= whole
		partialReads -= partial
		if e.Bandwidth.Known() && !e.Derived.Bandwidth {
			left -= e.Bandwidth
			continue
		}
		if e.OpsLow > 0 {
			left -= whole * e.Size
			possible += partial * e.Size
		}
		// A key is cleared only if even the top of its interval is too small.
		if most := partial / e.Ops * min(e.OpsHigh, 4*e.Ops) * e.Size; most > suspectBytes {
			suspect = e
			suspectBytes = most
		}
	}
	left = max(left-max(wholeReads, 0)*usualSize, 0)
	u.UncertainBytes = left
	if float64(suspectBytes) >= q.thresholds.Bandwidth/2 && suspectBytes >= left/2 {
		u.Bytes = left
		u.BytesSuspect = new(suspect.Row)
		return
	}
	u.Bytes = max(left-possible-max(partialReads, 0)*usualSize, 0)
}

// unexplainedCPU returns the CPU of a slow command that is not seen to be spread over many keys, or else
// the CPU that goes on no command at all. everyKey is nil if no source sees every key.
func unexplainedCPU(q *nodeQuery, everyKey *sourceEstimate, keys []estimate) (cpu snapshot.Number, command string) {
	// These generously cover the system calls and the copying that commandstats leaves out.
	const perCommand, perByte, perConnection = 40e-6, 5e-9, 200e-6
	view := q.view
	for _, c := range view.Commands {
		if used := min(c.CPU, view.CPU.Or(c.CPU)); c.CPU/c.PerSec >= diagnosis.SlowCommandSeconds && used > cpu {
			cpu, command = used, c.Name
		}
	}
	if float64(cpu) >= q.thresholds.CPU/2 && !isSpread(q, command, cpu, everyKey, keys) {
		return cpu, command
	}
	traffic := perCommand*(q.usage.Ops+q.usage.Replicated+q.usage.Rejected) + perByte*(q.usage.NetIn+q.usage.NetOut)
	return max(view.CPU-q.usage.perSecond(q.usage.CommandCPU+traffic+perConnection*q.usage.NewClients), 0).Or(0), ""
}

// isSpread reports whether a command's CPU is known to be spread over several keys.
func isSpread(q *nodeQuery, command string, cpu snapshot.Number, everyKey *sourceEstimate, keys []estimate) bool {
	const severalKeys = 5
	if everyKey == nil {
		var measured, most snapshot.Number
		for i := range keys {
			measured += keys[i].CPU.Or(0)
			most = max(most, keys[i].CPU.Or(0))
		}
		return measured > 0 && most < cpu/severalKeys && len(keys) >= severalKeys
	}
	isScript := strings.HasPrefix(command, "EVAL") || strings.HasPrefix(command, "FCALL")
	users := 0
	for _, count := range q.merger.merge(everyKey.everyKey.window) {
		if isScript && count.inScript > 0 || slices.ContainsFunc(count.commands.names[:], func(name string) bool {
			first, _, _ := strings.Cut(name, " ")
			return strings.EqualFold(first, command)
		}) {
			users++
		}
	}
	return users >= severalKeys
}
