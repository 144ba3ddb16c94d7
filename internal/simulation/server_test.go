package simulation

import (
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/workload"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

// These are Redis 7.0's costs, as the Prices benchmark measures them.
const (
	lineCost, byteCost, flushCost = 700 * time.Nanosecond, 65 * time.Nanosecond, 14 * time.Microsecond
	// A pipelined command takes commandTime, and the system calls for a pipeline take turnTime.
	commandTime, turnTime = 700 * time.Nanosecond, 8 * time.Microsecond
	// framing is the protocol's bytes around a request, and around a reply.
	framing = 20
)

// server is a node under a workload. Only the commands inside bursts are made one by one; INFO's counts are drawn in bulk.
// Times are since keyheat's start.
type server struct {
	random  *rand.Rand
	streams []*stream
	// closedLoop is set if the clients wait while the server mirrors, and so send less during a burst.
	closedLoop bool
	// sent is the truth: how many commands each stream has sent, up to counted.
	sent    []float64
	counted time.Duration
	// stored holds what a probe finds of each key that a burst has shown.
	stored map[string]model.KeyInfo
}

type stream struct {
	workload.Stream
	draw func() int
	// floods holds when each of a flood's pipelines begins.
	floods []time.Duration
}

func newServer(w workload.Workload, length time.Duration, random *rand.Rand) *server {
	s := &server{random: random, closedLoop: random.IntN(2) == 0, sent: make([]float64, len(w.Streams))}
	s.stored = map[string]model.KeyInfo{}
	for _, spec := range w.Streams {
		st := &stream{Stream: spec, draw: spec.Keys.Drawer(random)}
		for at := scale(spec.Every, random.Float64()); spec.Every > 0 && at < length; at += scale(spec.Every, 0.8+0.4*random.Float64()) {
			st.floods = append(st.floods, at)
		}
		s.streams = append(s.streams, st)
	}
	return s
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

func overlap(from, to, otherFrom, otherTo time.Duration) time.Duration {
	return max(min(to, otherTo)-max(from, otherFrom), 0)
}

// secondsRunning is how much of that time the stream runs for.
func (st *stream) secondsRunning(from, to time.Duration) float64 {
	if st.Until == 0 {
		return overlap(from, to, st.From, to).Seconds()
	}
	return overlap(from, to, st.From, st.Until).Seconds()
}

// floodTime is how much of that time the server spends on the stream's floods.
func (st *stream) floodTime(from, to time.Duration) (total time.Duration) {
	for _, start := range st.floods {
		total += overlap(from, to, start, start+time.Duration(st.Pipeline)*commandTime)
	}
	return total
}

func (s *server) poisson(mean float64) int {
	if mean > 50 {
		return max(int(math.Round(mean+math.Sqrt(mean)*s.random.NormFloat64())), 0)
	}
	count := 0
	for sum := s.random.ExpFloat64(); sum < mean; sum += s.random.ExpFloat64() {
		count++
	}
	return count
}

// usage returns what INFO would show of the time since the previous call.
func (s *server) usage(now time.Duration) (u model.Usage, commands []model.CallCount) {
	u.Seconds = (now - s.counted).Seconds()
	for i, st := range s.streams {
		pipeline := float64(max(st.Pipeline, 1))
		count := pipeline*float64(s.poisson(st.Rate*st.secondsRunning(s.counted, now)/pipeline)) +
			float64(st.floodTime(s.counted, now)/commandTime)
		valueBytes := count * float64(st.MinBytes+st.MaxBytes) / 2
		if st.Writes() {
			u.NetIn += valueBytes
		} else {
			u.NetOut += valueBytes
		}
		u.NetIn += count * float64(framing+len(st.Keys.Name))
		u.NetOut += count * framing / 2
		u.Ops += count
		u.CommandCPU += count * commandTime.Seconds()
		u.CPU += count * (commandTime.Seconds() + turnTime.Seconds()/pipeline)
		s.sent[i] += count
		if count > 0 {
			commands = append(commands, model.CallCount{
				Name: st.Command, Count: count, Seconds: count * commandTime.Seconds(), KeyType: model.AnyType, Write: st.Writes(),
			})
		}
	}
	s.counted = now
	return u, commands
}

// mirror returns the commands of a burst, and what they cost to mirror.
func (s *server) mirror(from, length time.Duration) (batch *model.Batch, cost time.Duration) {
	var (
		pipelines   []*stream
		mirrorShare float64
	)
	for _, st := range s.streams {
		if st.RunsAt(from) {
			mirrorShare += st.Rate * (st.costOf(0) + flushCost/time.Duration(max(st.Pipeline, 1))).Seconds()
		}
	}
	// A server that cannot keep up while it mirrors holds back even clients that would not wait for it.
	slowdown := max(mirrorShare, 1)
	if s.closedLoop {
		slowdown = 1 + mirrorShare
	}
	for _, st := range s.streams {
		for range s.poisson(st.Rate * st.secondsRunning(from, from+length) / slowdown / float64(max(st.Pipeline, 1))) {
			pipelines = append(pipelines, st)
		}
	}
	s.random.Shuffle(len(pipelines), func(i, j int) { pipelines[i], pipelines[j] = pipelines[j], pipelines[i] })

	batch = &model.Batch{}
	for run, st := range pipelines {
		cost += s.send(batch, st, max(st.Pipeline, 1), run)
	}
	for i, st := range s.streams {
		if count := int(st.floodTime(from, from+length) / (commandTime + st.costOf(0))); count > 0 {
			cost += s.send(batch, st, count, len(pipelines)+i)
		}
	}
	return batch, cost
}

func (st *stream) requestBytes(key int) int {
	if st.Writes() {
		return len(st.Keys.Name) + st.ValueBytes(key)
	}
	return len(st.Keys.Name)
}

func (st *stream) costOf(key int) time.Duration {
	return lineCost + time.Duration(st.requestBytes(key))*byteCost
}

// send adds one connection's pipeline to a burst, and returns what it costs to mirror.
func (s *server) send(batch *model.Batch, st *stream, count, run int) time.Duration {
	cost, client := flushCost, []byte("10.0.0.9:"+strconv.Itoa(s.random.IntN(50)))
	for i := range count {
		key := st.draw()
		name := st.Keys.NameOf(key)
		s.stored[name] = st.keyInfo(key)
		cost += st.costOf(key)
		batch.Ops++
		batch.Accesses = append(batch.Accesses, model.Access{
			Key: []byte(name), Command: st.Command, Client: client, Caller: client[:8], Run: run, Pipelined: i > 0,
			RequestBytes: st.requestBytes(key), Write: st.Writes(), WholeValue: st.Command == "GET",
		})
	}
	return cost
}

func (s *server) probe(key snapshot.Key, now time.Time) model.KeyInfo {
	found := s.stored[key.Text]
	found.Time = now
	return found
}

func (st *stream) keyInfo(key int) model.KeyInfo {
	const overhead = 60
	size := snapshot.Number(st.ValueBytes(key))
	info := model.KeyInfo{Type: "string", Memory: size + overhead, Length: size, TTL: snapshot.NoExpiry, LFU: snapshot.Unknown()}
	if st.Command == "HGET" {
		info.Type = "hash"
		info.Length = snapshot.Number(max(st.Members, 1))
		info.Memory *= info.Length
	}
	return info
}

// trueOps is the mean rate of a key that has a stream to itself, up to the latest poll.
func (s *server) trueOps(name string) (ops float64) {
	for i, st := range s.streams {
		if st.Keys.Name == name {
			ops += s.sent[i] / s.counted.Seconds()
		} else if st.Keys.NameOf(0) == name {
			ops += s.sent[i] / s.counted.Seconds() * st.Keys.Share(0)
		}
	}
	return ops
}
