package sources

import (
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/redis/info"
)

const (
	// usualMemoryCost is the most that MEMORY USAGE usually takes, which the price of a command covers.
	usualMemoryCost = 10 * time.Microsecond
	// A probe is slow if it takes this much longer than usual.
	slowProbe = 2 * time.Millisecond
	// A slow probe is not repeated for this many times as long as it took: 32 ms puts it off for nearly an hour.
	slowProbeRest = 100_000
)

// memoryCalls is keyheat's MEMORY USAGE commands since the last poll. It is the one command of a probe that can be slow:
// for a stream, it walks every consumer of every group.
type memoryCalls struct {
	keys []*probeRecord
	// stream is the one among the keys that is a stream, if any. Only one is measured between two polls, so that a slow one can be told.
	stream *probeRecord
	// waited is the total of the round trips that carried them.
	waited     time.Duration
	roundTrips int
}

// chargeSlowProbes takes each poll. It charges the time that the probes before it took beyond their price.
func (p *prober) chargeSlowProbes(server *info.Info, latency time.Duration) {
	calls, now := p.memoryCalls, time.Now()
	p.memoryCalls = memoryCalls{}
	// Redis 6.2 counts a subcommand under its command.
	micros := server.Micros["memory|usage"] + server.Micros["memory"]
	// The counter holds other clients' calls too, but keyheat's own cannot have taken longer than their round trips.
	took := min(time.Duration(micros-p.memoryMicros)*time.Microsecond, calls.waited)
	p.memoryMicros = micros
	if server.Calls == nil {
		// Without commandstats there are only the round trips, whose jitter must not count.
		const jitter = 10 * time.Millisecond
		took = calls.waited - time.Duration(calls.roundTrips)*(2*latency+jitter)
	}
	excess := took - time.Duration(len(calls.keys))*usualMemoryCost
	if excess <= 0 {
		return
	}
	p.link.Budget.Charge(excess, now)
	if excess < slowProbe {
		return
	}
	suspects := []*probeRecord{calls.stream}
	if calls.stream == nil {
		suspects = slices.DeleteFunc(calls.keys, func(key *probeRecord) bool { return key.keyType == "string" })
	}
	for _, key := range suspects {
		key.slowUntil = now.Add(slowProbeRest * took)
	}
}
