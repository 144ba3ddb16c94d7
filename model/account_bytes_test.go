package model

import (
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model/snapshot"
)

// One field's reads move nearly all of a node's bytes, and HOTKEYS has met only some of them.
func TestKeyThatHasOnlyPartOfItsBytesSeenIsNoAllClear(t *testing.T) {
	const smallOps, nodeBytes = 10_000, 19e6
	for _, c := range []struct{ sampledOps, rankedBytes float64 }{{40, 9.5e6}, {0.5, 9.5e6}, {0.5, 12e6}, {1, 12e6}, {2, 12e6}} {
		r, seconds, fieldReads := newRig(1), clock.Tick.Seconds(), gets(c.sampledOps, "subject", 1)
		fieldReads.access = Access{Command: "HGET"}
		for range 5 * time.Second / clock.Tick {
			r.now = r.now.Add(clock.Tick)
			poll := Poll{Time: r.now, Interval: clock.Tick, Role: snapshot.Primary, Sources: []snapshot.Source{snapshot.Sample, snapshot.Hotkeys}}
			poll.Usage = Usage{Seconds: seconds, Ops: smallOps * seconds, NetOut: nodeBytes * seconds}
			r.sample(testNode, []stream{gets(smallOps, "cold:*", 1e6), fieldReads})
			r.AddRanking(testNode, Ranking{
				Source: snapshot.Hotkeys, End: r.now, Length: clock.Tick, InspectedBytes: 1e5,
				Bytes: nodeBytes, Keys: []RankedKey{{Key: "subject", Bytes: c.rankedBytes}},
			})
			r.AddPoll(testNode, poll)
			for _, key := range keysToProbe(r.Focus(testNode, r.now)) {
				info := stringOf(100, snapshot.NoExpiry)
				if key.Raw == "subject" {
					info = KeyInfo{Type: "hash", Memory: 500_000, Length: 1, TTL: snapshot.NoExpiry, LFU: snapshot.Unknown()}
				}
				info.Time = r.now
				r.AddKeyInfo(key, info)
			}
			r.Advance(r.now)
		}
		if s := r.Snapshot(r.now, snapshot.Whole); len(s.Findings) == 0 {
			t.Errorf("with %+v, the verdict is %s", c, s.Headline())
		}
	}
}
