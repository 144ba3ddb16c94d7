package info

import "math"

// ioThreads is what INFO says about a server's I/O threads.
type ioThreads struct {
	active bool
	// jobs counts the reads and writes that the threads have done.
	jobs int64
	// mainActiveSeconds is how long the main thread has had work to do. Valkey gives it from 9.1 on.
	mainActiveSeconds float64
}

// BusySince returns the seconds that the main thread has worked since an earlier INFO, or NaN if that is unknown.
// Both readings come from the same counter.
func (i *Info) BusySince(before *Info) float64 {
	now, then := i.ioThreads, before.ioThreads
	// While its I/O threads run, Valkey's main thread spins whether it has work or not. They may have run only between the readings.
	spun := i.Valkey && i.Version.AtLeast(8, 0) && (now.active || then.active || now.jobs != then.jobs)
	switch {
	case spun && now.mainActiveSeconds > 0:
		return max(now.mainActiveSeconds-then.mainActiveSeconds, 0)
	case spun || !i.HasCPU:
		return math.NaN()
	}
	return max(i.BusySeconds-before.BusySeconds, 0)
}

// NetReplicationSince returns the bytes of replication that the server has sent and received since an earlier INFO.
// Redis 6.2 does not count them, so there they are worked out from the offset, which leaves out a full synchronization.
func (i *Info) NetReplicationSince(before *Info) float64 {
	if i.hasNetReplication {
		return float64(max(i.NetReplication-before.NetReplication, 0))
	}
	if i.ReplicationID != before.ReplicationID {
		return 0
	}
	streams := min(i.streams, before.streams)
	if i.IsReplica {
		streams++
	}
	// An offset jumps at a full synchronization, and a slow replica's bytes may still be in a buffer.
	moved := i.NetIn + i.NetOut - before.NetIn - before.NetOut
	return float64(max(min((i.Offset-before.Offset)*streams, moved), 0))
}
