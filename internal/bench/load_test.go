package bench

import (
	"context"
	"math"
	"math/rand/v2"
	"sort"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/redis/resp"
	"github.com/keyheat/keyheat/internal/testkit/testload"
)

// load is traffic whose commands a benchmark makes up itself, and whose round trips are timed.
type load struct {
	clients int
	// rate is the commands a second of all clients together. At 0, each client
	// sends its next pipeline as soon as the last is answered.
	rate     float64
	pipeline int
	// next appends one command. Its calls never overlap.
	next func(out []byte) []byte

	mu        sync.Mutex
	sent      int
	latencies []float64
}

// start runs the load until the returned function is called or the benchmark ends.
func (l *load) start(b *testing.B, addr string) (stop func()) {
	send := testload.Sender{
		Connections: l.clients, Pipeline: l.pipeline, Rate: l.rate, AppendPipeline: l.appendPipeline, OnReplies: l.record,
	}.Connect(b, addr)
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { send(ctx) })
	stop = func() { cancel(); running.Wait() }
	b.Cleanup(stop)
	return stop
}

func (l *load) appendPipeline(out []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range l.pipeline {
		out = l.next(out)
	}
	return out
}

func (l *load) record(roundTrip time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent += l.pipeline
	l.latencies = append(l.latencies, roundTrip.Seconds())
}

// take returns the commands sent and the round trips' seconds since the last take.
func (l *load) take() (sent int, latencies []float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent, latencies = l.sent, l.latencies
	l.sent, l.latencies = 0, nil
	return sent, latencies
}

var appendCommand = resp.AppendCommand

func keyName(id int) string { return "key:" + strconv.Itoa(id) }

// zipf holds the cumulative shares of keys 0, 1, 2 and so on. The standard
// library's generator takes no exponent of 1 or less.
type zipf []float64

func newZipf(exponent float64, keys int) zipf {
	z, sum := make(zipf, keys), 0.0
	for id := range z {
		sum += math.Pow(float64(id+1), -exponent)
		z[id] = sum
	}
	for id := range z {
		z[id] /= sum
	}
	return z
}

func (z zipf) draw() int { return sort.SearchFloat64s(z, rand.Float64()) }
