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

// BenchmarkCost pairs a stretch with no observer and a stretch with a keyheat that has just started, and then measures
// MONITOR left on. Its ratios are medians over the pairs. The extra CPU is their mean, with its 95% confidence interval.
// A new keyheat may spend its reserve at once, so BenchmarkCostByMinute is the one to hold against the budget.
func BenchmarkCost(b *testing.B) {
	const stretch = 1500 * time.Millisecond
	onEachServer(b, func(b *testing.B, binary string) {
		for _, l := range costLoads() {
			b.Run(l.name, func(b *testing.B) {
				s := start(b, binary)
				l.start(b, s.Addr)
				builds := compareBuilds(*runs, func(k *build) {
					alone := measurePhase(s, l.load, stretch)
					keyheat := k.follow(b, s.Addr)
					keyheat.Next()
					watched := measurePhase(s, l.load, stretch)
					keyheat.Stop()
					k.record("extra", 100*(watched.core-alone.core))
					k.record("cpu", watched.perCommand/alone.perCommand)
					k.record("p99", watched.p99/alone.p99)
				})
				if l.rate > 0 || l.clients == 0 {
					builds.reportEach(b, "extra", mean, "%core-extra")
					builds.reportEach(b, "extra", margin95, "±%core-extra")
				}
				if l.clients == 0 {
					return
				}
				builds.reportEach(b, "cpu", median, "cpu-ratio")
				builds.reportEach(b, "p99", median, "p99-ratio")

				var monitorCPU []float64
				for range min(*runs, 3) {
					alone := measurePhase(s, l.load, stretch/3)
					stop := leaveMonitorOn(b, s)
					monitorCPU = append(monitorCPU, measurePhase(s, l.load, stretch/3).perCommand/alone.perCommand)
					stop()
					// Paced clients catch up on what MONITOR held back.
					time.Sleep(stretch / 2)
				}
				report(b, median(monitorCPU), "MONITOR-cpu-ratio")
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
