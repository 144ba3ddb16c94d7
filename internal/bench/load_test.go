package bench

import (
	"bufio"
	"context"
	"math"
	"math/rand/v2"
	"net"
	"sort"
	"strconv"
	"sync"
	"testing"
	"time"
)

// load is traffic from sockets of its own, which takes little of the two cores
// that it shares with the server.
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
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	stop = func() { cancel(); running.Wait() }
	b.Cleanup(stop)
	for range l.clients {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			b.Fatal(err)
		}
		running.Go(func() {
			defer conn.Close()
			if err := l.run(ctx, conn); err != nil {
				b.Error(err)
			}
		})
	}
	return stop
}

func (l *load) run(ctx context.Context, conn net.Conn) error {
	var out []byte
	replies := bufio.NewReaderSize(conn, 64<<10)
	for due := time.Now(); ctx.Err() == nil; {
		if l.rate > 0 {
			// Pipelines arrive at random, as from many independent users.
			gap := rand.ExpFloat64() * float64(l.clients*l.pipeline) / l.rate
			due = due.Add(time.Duration(gap * float64(time.Second)))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
				return nil
			}
		}
		l.mu.Lock()
		out = out[:0]
		for range l.pipeline {
			out = l.next(out)
		}
		l.mu.Unlock()

		began := time.Now()
		if _, err := conn.Write(out); err != nil {
			return err
		}
		if err := skipReplies(replies, l.pipeline); err != nil {
			return err
		}
		l.mu.Lock()
		l.sent += l.pipeline
		l.latencies = append(l.latencies, time.Since(began).Seconds())
		l.mu.Unlock()
	}
	return nil
}

func skipReplies(replies *bufio.Reader, count int) error {
	for range count {
		line, err := replies.ReadSlice('\n')
		if err != nil {
			return err
		}
		if size, _ := strconv.Atoi(string(line[1 : len(line)-2])); line[0] == '$' && size >= 0 {
			if _, err := replies.Discard(size + 2); err != nil {
				return err
			}
		}
	}
	return nil
}

// take returns the commands sent and the round trips' seconds since the last take.
func (l *load) take() (sent int, latencies []float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent, latencies = l.sent, l.latencies
	l.sent, l.latencies = 0, nil
	return sent, latencies
}

func appendCommand(out []byte, args ...string) []byte {
	out = append(strconv.AppendInt(append(out, '*'), int64(len(args)), 10), "\r\n"...)
	for _, arg := range args {
		out = append(strconv.AppendInt(append(out, '$'), int64(len(arg)), 10), "\r\n"...)
		out = append(append(out, arg...), "\r\n"...)
	}
	return out
}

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
