package model

import (
	"math/rand/v2"
	"strconv"
	"time"
)

const testNode = "10.0.0.1:6379"

// rig feeds a model on a clock of its own, as a source would.
type rig struct {
	*Model
	now    time.Time
	random *rand.Rand
}

func newRig(seed uint64, addrs ...string) *rig {
	r := &rig{now: time.Unix(1_700_000_000, 0), random: rand.New(rand.NewPCG(seed, 0))}
	r.Model = New(Config{Thresholds: DefaultThresholds(), Budget: 0.01, Start: r.now})
	var members []Member
	for _, addr := range append(addrs, testNode) {
		members = append(members, Member{Addr: addr, Role: Primary})
	}
	r.SetMembers("cluster", members, nil, r.now)
	return r
}

// traffic is one node's load: one key's share of it, and many cold keys.
type traffic struct {
	ops, share float64
	// run is how many commands in a row are alike, as in a pipeline.
	run int
}

// tick passes one tick of the traffic on testNode, and returns the live snapshot.
func (r *rig) tick(t traffic) *Snapshot {
	const bursts, lines = 3, 100
	for range bursts {
		batch := Batch{Weight: t.ops * Tick.Seconds() / (bursts * lines), Ops: lines}
		name := ""
		for line := range lines {
			if line%max(t.run, 1) == 0 {
				if name = "subject"; r.random.Float64() >= t.share {
					name = "cold:" + strconv.Itoa(r.random.IntN(1e6))
				}
			}
			batch.Accesses = append(batch.Accesses, Access{Key: []byte(name), Command: "GET", Run: line / 25})
		}
		r.AddBatch(testNode, &batch)
	}
	r.now = r.now.Add(Tick)
	r.read(testNode, Usage{Ops: t.ops})
	return r.Snapshot(r.now, Live)
}

// read reports a tick at the given rates.
func (r *rig) read(addr string, perSecond Usage) {
	var usage Usage
	perSecond.Seconds = 1
	usage.add(perSecond, Tick.Seconds())
	r.AddReading(addr, Reading{Time: r.now, Interval: Tick, Usage: usage, Role: Primary, Sources: []Source{Sample}})
}

func (r *rig) pass(length time.Duration, t traffic) (last *Snapshot) {
	for range length / Tick {
		last = r.tick(t)
	}
	return last
}

func subject(s *Snapshot) *Row {
	for i := range s.Keys {
		if s.Keys[i].Text == "subject" {
			return &s.Keys[i]
		}
	}
	return UnseenRow(Key{})
}
