package bench

import (
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// setsOf sends GETs, with one SET of the given size among so many commands.
func setsOf(size, every int) func([]byte) []byte {
	value, z := strings.Repeat("v", size), newZipf(1.2, 100_000)
	return func(out []byte) []byte {
		if size > 0 && rand.IntN(every) == 0 {
			return appendCommand(out, "SET", "large", value)
		}
		return appendCommand(out, "GET", keyName(z.draw()))
	}
}

type namedLoad struct {
	name string
	*load
}

func costLoads() []namedLoad {
	return []namedLoad{
		{"idle", &load{}},
		{"10k-unpipelined", &load{clients: 20, rate: 10_000, pipeline: 1, next: setsOf(0, 0)}},
		{"100k-pipelined", &load{clients: 8, rate: 100_000, pipeline: 25, next: setsOf(0, 0)}},
		{"saturating", &load{clients: 16, pipeline: 100, next: setsOf(0, 0)}},
		{"1kB-SETs", &load{clients: 8, rate: 20_000, pipeline: 10, next: setsOf(1000, 1)}},
		{"100kB-SETs-50/s", &load{clients: 8, rate: 20_000, pipeline: 10, next: setsOf(100_000, 400)}},
		{"1MB-SETs-10/s", &load{clients: 8, rate: 20_000, pipeline: 10, next: setsOf(million, 2000)}},
	}
}

// phase is what one stretch of time cost the server and its clients.
type phase struct{ core, perCommand, p99 float64 }

func measurePhase(s server, l *load, length time.Duration) (p phase) {
	l.take()
	before, began := s.Info().BusySeconds, time.Now()
	time.Sleep(length)
	cpu := s.Info().BusySeconds - before
	p.core = cpu / time.Since(began).Seconds()
	if sent, latencies := l.take(); sent > 0 {
		p.perCommand = cpu / float64(sent)
		p.p99 = quantile(latencies, 0.99)
	}
	return p
}

// BenchmarkCost interleaves stretches with no observer and with keyheat, then
// with MONITOR left on. Its ratios are medians over the pairs.
func BenchmarkCost(b *testing.B) {
	const stretch = 1500 * time.Millisecond
	onEachServer(b, func(b *testing.B, binary string) {
		for _, l := range costLoads() {
			b.Run(l.name, func(b *testing.B) {
				s := start(b, binary)
				l.start(b, s.Addr)
				var extra, cpu, p99, monitorCPU []float64
				for run := range *runs {
					alone := measurePhase(s, l.load, stretch)
					keyheat := testtool.Follow(b, s.Addr)
					keyheat.Next()
					watched := measurePhase(s, l.load, stretch)
					keyheat.Stop()
					extra = append(extra, watched.core-alone.core)
					cpu = append(cpu, watched.perCommand/alone.perCommand)
					p99 = append(p99, watched.p99/alone.p99)

					if run < 3 && l.clients > 0 {
						stop := leaveMonitorOn(b, s)
						monitorCPU = append(monitorCPU, measurePhase(s, l.load, stretch/3).perCommand/alone.perCommand)
						stop()
						// Paced clients catch up on what MONITOR held back.
						time.Sleep(stretch / 2)
					}
				}
				if l.rate > 0 || l.clients == 0 {
					report(b, 100*median(extra), "%core-extra")
				}
				if l.clients > 0 {
					report(b, median(cpu), "cpu-ratio")
					report(b, median(p99), "p99-ratio")
					report(b, median(monitorCPU), "MONITOR-cpu-ratio")
				}
			})
		}
	})
}

// BenchmarkCharge reports the server CPU that keyheat itself estimates it has cost, over 20 s of each load.
func BenchmarkCharge(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		for _, l := range costLoads() {
			b.Run(l.name, func(b *testing.B) {
				s := start(b, binary)
				l.start(b, s.Addr)
				node := testtool.Report(b, s.Addr, "--duration", "20s").Nodes[0]
				report(b, 100*float64(node.Cost), "%core-charged")
				report(b, float64(node.SampledPerSec.Or(0)), "sampled/s")
				report(b, float64(node.Ops), "ops/s")
			})
		}
	})
}

func leaveMonitorOn(b *testing.B, s server) (stop func()) {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		b.Fatal(err)
	}
	if _, err := conn.Write(appendCommand(nil, "MONITOR")); err != nil {
		b.Fatal(err)
	}
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	return func() { _ = conn.Close() }
}
