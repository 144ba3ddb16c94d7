package bench

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// BenchmarkFreeze stops keyheat at the worst instant, just as its MONITOR goes
// out, under full load. A proxy picks the instant, and stops reading in its place.
func BenchmarkFreeze(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		for _, role := range []string{"primary", "replica"} {
			for _, size := range []int{16, 990} {
				b.Run(fmt.Sprintf("%s-%dB-arguments", role, size), func(b *testing.B) {
					s := start(b, binary)
					if role == "replica" {
						primary := s
						s = start(b, binary, "replicaof "+strings.Replace(primary.Addr, ":", " ", 1))
					}
					key := strings.Repeat("k", size)
					l := &load{clients: 50, pipeline: 16, next: func(out []byte) []byte { return appendCommand(out, "GET", key) }}
					l.start(b, s.Addr)

					const watchFor = 8 * time.Second
					usual, _ := peakMemory(s, time.Second)
					freezeMidBurst(b, s)
					frozen, _ := peakMemory(s, watchFor)
					report(b, (frozen-usual)/million, "MB-grown")
					report(b, float64(strings.Count(s.Do("CLIENT LIST"), "flags=O")), "monitors-left")

					stalled, err := net.Dial("tcp", s.Addr)
					if err != nil {
						b.Fatal(err)
					}
					defer stalled.Close()
					if _, err := stalled.Write(appendCommand(nil, "MONITOR")); err != nil {
						b.Fatal(err)
					}
					_, last := peakMemory(s, watchFor/4)
					report(b, (last-usual)/million/(watchFor/4).Seconds(), "stalled-MONITOR-MB/s")
				})
			}
		}
	})
}

func freezeMidBurst(b *testing.B, s server) {
	var bursts atomic.Int64
	process, stopped := make(chan *os.Process, 1), make(chan struct{})
	addr := s.Proxy(func(request []byte) ([]byte, bool) {
		if !bytes.Contains(request, []byte("MONITOR")) || bursts.Add(1) != 1 {
			return request, false
		}
		if err := (<-process).Signal(syscall.SIGSTOP); err != nil {
			b.Error(err)
		}
		close(stopped)
		return request, true
	})
	// The largest budget takes the longest bursts, and never holds off.
	process <- testtool.Follow(b, addr, "--budget", "25").Process
	select {
	case <-stopped:
	case <-time.After(30 * time.Second):
		b.Fatal("keyheat took no burst")
	}
}

func peakMemory(s server, length time.Duration) (peak, last float64) {
	for began := time.Now(); time.Since(began) < length; time.Sleep(10 * time.Millisecond) {
		last = float64(s.Info().Memory)
		peak = max(peak, last)
	}
	return peak, last
}
