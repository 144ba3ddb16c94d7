package sample

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/redis/monitor"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func dial(t testing.TB, s *testserver.Server) *conn {
	t.Helper()
	socket, err := net.Dial("tcp", s.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return newConn(socket)
}

// BenchmarkPrices sets what keyheat charges for mirroring a command beside what
// the server's CPU time shows.
func BenchmarkPrices(b *testing.B) {
	s := testserver.Start(b)
	for _, load := range []struct {
		name     string
		command  command
		pipeline int
	}{
		{"GET-8B-key", command{"GET", "key:1234"}, 200},
		{"GET-36B-key", command{"GET", strings.Repeat("k", 36)}, 200},
		{"GET-unpipelined", command{"GET", "key:1234"}, 1},
		{"MGET-100", append(command{"MGET"}, slices.Repeat([]string{"k"}, 100)...), 10},
		{"SET-10kB-text", command{"SET", "k", strings.Repeat("a", 10_000)}, 1},
		{"SET-10kB-binary", command{"SET", "k", strings.Repeat("\xff", 10_000)}, 1},
	} {
		b.Run(fmt.Sprintf("%s/%s", strings.ReplaceAll(s.Info().Server(), " ", "-"), load.name), func(b *testing.B) {
			client, pipeline := dial(b, s), slices.Repeat([]command{load.command}, load.pipeline)
			perCommand := func() float64 {
				before, sent := s.Info().BusySeconds, 0
				for began := time.Now(); time.Since(began) < 50*time.Millisecond; sent += len(pipeline) {
					if err := client.roundTrip(pipeline...); err != nil {
						b.Fatal(err)
					}
				}
				return (s.Info().BusySeconds - before) / float64(sent) * 1e6
			}
			var extra []float64
			for range 7 {
				plain, monitor := perCommand(), dial(b, s)
				if err := monitor.roundTrip(command{"MONITOR"}); err != nil {
					b.Fatal(err)
				}
				go func() { _, _ = io.Copy(io.Discard, monitor.socket) }()
				extra = append(extra, perCommand()-plain)
				_ = monitor.socket.Close()
			}
			slices.Sort(extra)

			var l monitor.Line
			l.Parse([]byte(testserver.MonitorLine("127.0.0.1:50000", load.command...)))
			charged := pricesOf(s.Info()).ofLine(&l) + flushCost/time.Duration(load.pipeline)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(extra[len(extra)/2], "measured-µs")
			b.ReportMetric(charged.Seconds()*1e6, "charged-µs")
		})
	}
}
