// Package bench measures keyheat beside its peers, on real servers. It is a
// module of its own so that applications do not inherit those peers.
package bench

import (
	"flag"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/base/stats"
	"github.com/keyheat/keyheat/internal/redis/localserver"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

var (
	binaries = flag.String("servers", "redis-server", "server programs to measure, separated by commas")
	traces   = flag.String("trace-files", "", "paths of cache2k benchmark traces, such as web07.trace.xz, separated by spaces")
	runs     = flag.Int("runs", 10, "repetitions of each measurement")
)

func TestMain(m *testing.M) { testtool.Main(m) }

// server is a running server and the program that it came from.
type server struct {
	*testserver.Server
	binary string
}

func start(b *testing.B, binary string, config ...string) server {
	return server{testserver.StartWith(b, localserver.Options{Binary: binary, Config: config}), binary}
}

// tool prepares a program that ships with the server, such as "cli" for redis-cli, and points it at the server.
func (s server) tool(b *testing.B, name string, args ...string) *exec.Cmd {
	path := strings.TrimSuffix(s.binary, "server") + name
	_, port, _ := strings.Cut(s.Addr, ":")
	return exec.CommandContext(b.Context(), path, append([]string{"-h", "127.0.0.1", "-p", port}, args...)...)
}

// onEachServer runs a benchmark for each program in -servers.
func onEachServer(b *testing.B, run func(b *testing.B, binary string)) {
	for name := range strings.SplitSeq(*binaries, ",") {
		binary, err := exec.LookPath(name)
		if err == nil {
			binary, err = filepath.Abs(binary)
		}
		if err != nil {
			b.Fatal(err)
		}
		s := start(b, binary)
		version := strings.ReplaceAll(s.Info().Server(), " ", "-")
		s.Stop()
		b.Run(version, func(b *testing.B) { run(b, binary) })
	}
}

// report reports a figure, and hides ns/op, which means nothing for these benchmarks.
func report(b *testing.B, value float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}

func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[min(int(q*float64(len(sorted))), len(sorted)-1)]
}

func median(values []float64) float64 { return quantile(values, 0.5) }

func count(values []float64) float64 { return float64(len(values)) }

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func mean(values []float64) float64 { return sum(values) / count(values) }

func percent(shares []float64) float64 { return 100 * mean(shares) }

// margin95 is half the width of the 95% confidence interval of the values' mean. It is NaN for a single value.
func margin95(values []float64) float64 {
	center, squares := mean(values), 0.0
	for _, value := range values {
		squares += (value - center) * (value - center)
	}
	freedom := count(values) - 1
	return stats.Student95(freedom) * math.Sqrt(squares/freedom/count(values))
}
