package model

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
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
	r.Model = New(Config{Thresholds: diagnosis.DefaultThresholds(), Budget: 0.01, Start: r.now})
	var members []Member
	for _, addr := range append(addrs, testNode) {
		members = append(members, Member{Addr: addr, Role: snapshot.Primary, ID: "id-" + addr, Slots: 5461})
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
func (r *rig) tick(t traffic) *snapshot.Snapshot {
	const bursts, lines = 3, 100
	for i := 0; i < bursts && t.ops > 0; i++ {
		batch := Batch{Weight: t.ops * clock.Tick.Seconds() / (bursts * lines), Ops: lines, Seconds: lines / t.ops}
		name := ""
		for line := range lines {
			if line%max(t.run, 1) == 0 {
				name = "subject"
				if r.random.Float64() >= t.share {
					name = "cold:" + strconv.Itoa(r.random.IntN(1e6))
				}
			}
			batch.Accesses = append(batch.Accesses, Access{Key: []byte(name), Command: "GET", Run: line / 25})
		}
		r.AddBatch(testNode, &batch)
	}
	r.now = r.now.Add(clock.Tick)
	r.read(testNode, Usage{Ops: t.ops})
	return r.Advance(r.now)
}

// stream is commands of one sort, at a rate.
type stream struct {
	ops float64
	// key has a * for a number below keys.
	key    string
	keys   int
	access Access
}

func gets(ops float64, key string, keys int) stream {
	return stream{ops, key, keys, Access{Command: "GET", WholeValue: true, Caller: []byte("web")}}
}

// scene is what goes on in a cluster. Only testNode is sampled in earnest.
type scene struct {
	streams []stream
	// facts answers probes. With none, every key is a small string.
	facts func(key string, now time.Time) KeyInfo
	// adjust changes testNode's poll.
	adjust func(*Poll)
}

func stringOf(size, ttl snapshot.Number) KeyInfo {
	return KeyInfo{Type: "string", Memory: size, Length: size, TTL: ttl, LFU: snapshot.Unknown()}
}

// play passes the time, and returns every live snapshot.
func (r *rig) play(length time.Duration, sc scene) (all []*snapshot.Snapshot) {
	if sc.facts == nil {
		sc.facts = func(string, time.Time) KeyInfo { return stringOf(100, snapshot.NoExpiry) }
	}
	for range length / clock.Tick {
		r.now = r.now.Add(clock.Tick)
		for _, addr := range slices.Sorted(maps.Keys(r.nodes)) {
			streams := []stream{gets(5000, "item:*", 40)}
			if addr == testNode {
				streams = append(streams, sc.streams...)
			}
			poll := Poll{Time: r.now, Interval: clock.Tick, Role: snapshot.Primary, Sources: []snapshot.Source{snapshot.Sample}, Probes: true}
			poll.Usage = Usage{Seconds: clock.Tick.Seconds(), Ops: r.sample(addr, streams) * clock.Tick.Seconds()}
			if addr == testNode && sc.adjust != nil {
				sc.adjust(&poll)
			}
			r.AddPoll(addr, poll)
		}
		focus := r.Focus(testNode, r.now)
		for _, key := range keysToProbe(focus) {
			facts := sc.facts(key.Text, r.now)
			facts.Time = r.now
			r.AddKeyInfo(key, facts)
		}
		for _, key := range focus.BigKeyCandidates {
			r.AddKeySize(key, sc.facts(key.Text, r.now).Memory, r.now)
		}
		all = append(all, r.Advance(r.now))
	}
	return all
}

// keysToProbe is as many as one probe takes.
func keysToProbe(focus Focus) []snapshot.Key {
	keys := slices.Concat(focus.UrgentKeys, focus.OtherKeys)
	return keys[:min(len(keys), 16)]
}

func (r *rig) sample(addr string, streams []stream) (ops float64) {
	const bursts, lines = 3, 100
	for _, s := range streams {
		ops += s.ops
	}
	for range bursts {
		batch := Batch{Weight: ops * clock.Tick.Seconds() / (bursts * lines), Ops: lines, Seconds: lines / ops}
		for line := range lines {
			at, dice := 0, r.random.Float64()*ops
			for ; dice > streams[at].ops; at++ {
				dice -= streams[at].ops
			}
			access := streams[at].access
			access.Key, access.Run = []byte(strings.Replace(streams[at].key, "*", strconv.Itoa(r.random.IntN(streams[at].keys)), 1)), line
			batch.Accesses = append(batch.Accesses, access)
		}
		r.AddBatch(addr, &batch)
	}
	return ops
}

// read reports a tick at the given rates.
func (r *rig) read(addr string, perSecond Usage) {
	var usage Usage
	perSecond.Seconds = 1
	usage.add(&perSecond, clock.Tick.Seconds())
	r.AddPoll(addr, Poll{Time: r.now, Interval: clock.Tick, Usage: usage, Role: snapshot.Primary, Sources: []snapshot.Source{snapshot.Sample}})
}

func (r *rig) pass(length time.Duration, t traffic) (last *snapshot.Snapshot) {
	for range length / clock.Tick {
		last = r.tick(t)
	}
	return last
}

func subject(s *snapshot.Snapshot) *snapshot.Row {
	for i := range s.Keys {
		if s.Keys[i].Text == "subject" {
			return &s.Keys[i]
		}
	}
	return snapshot.UnknownRow(snapshot.Key{})
}

// sharingHashesWith gives a new rig the other's hash seed, so that the same traffic gives the same sketches.
func (r *rig) sharingHashesWith(other *rig) {
	r.seed = other.seed
	r.groups.seed = other.seed
}
