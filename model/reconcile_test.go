package model

import (
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model/snapshot"
)

// sourceMix is what each source makes of one key, which really has 5,000 of its node's 10,000 reads a second.
type sourceMix struct {
	sample, hotkeys bool
	// tapped is the share of all callers that report to the tap, and captured the share that a capture sees.
	tapped, captured float64
	// unprobed is set if probes get no answer.
	unprobed bool
}

const (
	subjectOps, nodeOps = 5000, 10_000
	// A GET of the key and its reply are this large together, and take this long.
	valueBytes, commandBytes, commandSeconds = 100, 132, 1e-6
)

func (mix sourceMix) play(r *rig) *snapshot.Snapshot {
	seconds := clock.Tick.Seconds()
	for range 3 * time.Second / clock.Tick {
		start := r.now
		r.now = r.now.Add(clock.Tick)
		poll := Poll{Time: r.now, Interval: clock.Tick, Role: snapshot.Primary}
		poll.Usage = Usage{Seconds: seconds, Ops: nodeOps * seconds, NetOut: nodeOps * commandBytes * seconds}
		poll.Commands = []CallCount{{Name: "GET", KeyType: "string", Count: nodeOps * seconds, Seconds: nodeOps * seconds * commandSeconds}}
		if mix.sample {
			poll.Sources = append(poll.Sources, snapshot.Sample)
			r.sample(testNode, []stream{gets(subjectOps, "subject", 1), gets(nodeOps-subjectOps, "cold:*", 1e6)})
		}
		if mix.hotkeys {
			poll.Sources = append(poll.Sources, snapshot.Hotkeys)
			r.AddRanking(testNode, Ranking{
				Source: snapshot.Hotkeys, End: r.now, Length: clock.Tick, InspectedBytes: 300 * commandBytes,
				Bytes: nodeOps * commandBytes, CPU: nodeOps * commandSeconds,
				Keys: []RankedKey{{Key: "subject", Bytes: subjectOps * commandBytes, CPU: subjectOps * commandSeconds}},
			})
		}
		r.AddPoll(testNode, poll)
		if mix.tapped > 0 {
			counts := &TapCounts{App: "shop", Instance: "shop-1", Ops: nodeOps, Keys: []TapKeyCount{{Key: "subject", Reads: subjectOps}}}
			r.SetTap(snapshot.Tap{Instances: []snapshot.Instance{{}}})
			r.AddTapCounts(testNode, counts, mix.tapped*seconds, 0)
			r.CloseTapBucket(start, r.now)
		}
		if mix.captured > 0 {
			get := Access{Key: []byte("subject"), Command: "GET", WholeValue: true, Reply: Reply{Bytes: valueBytes, Missed: No}}
			ops := mix.captured * nodeOps * seconds
			r.SetInput(snapshot.Input{Source: snapshot.Capture, Commands: 1})
			r.AddPassiveBatch(testNode, &Batch{Weight: ops / 2, Ops: 2, Accesses: []Access{get}})
			r.ClosePassiveBucket(start, r.now, func(string) Poll { return Poll{Usage: Usage{Ops: ops, Counted: ops}} })
		}
		for _, key := range keysToProbe(r.Focus(testNode, r.now)) {
			info := stringOf(valueBytes, snapshot.NoExpiry)
			info.Time = r.now
			if !mix.unprobed {
				r.AddKeyInfo(key, info)
			}
		}
		r.Advance(r.now)
	}
	return r.Snapshot(r.now, snapshot.Live)
}

func TestOneSourceLeadsAndItsIntervalHoldsTheTruth(t *testing.T) {
	for name, c := range map[string]struct {
		sourceMix
		leads snapshot.Source
	}{
		"sample":                      {sourceMix{sample: true}, snapshot.Sample},
		"hotkeys":                     {sourceMix{hotkeys: true}, snapshot.Hotkeys},
		"sample and hotkeys":          {sourceMix{sample: true, hotkeys: true}, snapshot.Sample},
		"every source":                {sourceMix{sample: true, hotkeys: true, tapped: 1, captured: 1}, snapshot.Capture},
		"sample and a full tap":       {sourceMix{sample: true, tapped: 1}, snapshot.TapSource},
		"sample and a partial tap":    {sourceMix{sample: true, tapped: 0.3}, snapshot.Sample},
		"hotkeys and a full tap":      {sourceMix{hotkeys: true, tapped: 1}, snapshot.TapSource},
		"hotkeys and a partial tap":   {sourceMix{hotkeys: true, tapped: 0.3}, snapshot.Hotkeys},
		"full tap, a partial capture": {sourceMix{tapped: 1, captured: 0.3}, snapshot.TapSource},
	} {
		row := subject(c.play(newRig(1)))
		holds := row.OpsLow <= subjectOps+1e-6 && subjectOps-1e-6 <= row.OpsHigh
		if row.Source != c.leads || !holds || row.Margin() > 0.3 || !row.Hot {
			t.Errorf("%s: %s gives %v ops/s, from %v to %v, and hot is %v", name, row.Source, row.Ops, row.OpsLow, row.OpsHigh, row.Hot)
		}
		// What only one source knows is there whichever leads, and is otherwise unknown.
		measuredCPU := row.CPU.Known() && !row.Derived.CPU
		if row.TapOps.Known() != (c.tapped > 0) || row.BytesOut.Known() != (c.captured > 0) || measuredCPU != c.hotkeys {
			t.Errorf("%s: the row is %+v", name, row)
		}
	}
}

func TestSizeOfAnUnprobedKeyIsUnknownUnlessRepliesShowIt(t *testing.T) {
	for name, mix := range map[string]sourceMix{
		"hotkeys": {hotkeys: true}, "sample": {sample: true}, "tap": {tapped: 1}, "capture": {captured: 1},
	} {
		mix.unprobed = true
		row := subject(mix.play(newRig(1)))
		if fromReplies := mix.captured > 0; row.Size.Known() != fromReplies || row.Derived.Size != fromReplies || !(row.Ops > 0) {
			t.Errorf("%s: the size is %v, at %v ops/s", name, row.Size, row.Ops)
		}
	}
}
