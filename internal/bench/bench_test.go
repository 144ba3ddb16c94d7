// Package bench measures keyheat beside its peers, on real servers. It is a
// module of its own so that applications do not inherit those peers.
package bench

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/redis/localserver"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

var (
	binaries = flag.String("servers", "redis-server", "server programs to measure, separated by commas")
	trace    = flag.String("trace-file", "", "path of web07.trace.xz from the cache2k benchmark traces")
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

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func fraction(values []float64, counts func(float64) bool) float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !counts(v) }))) / float64(len(values))
}
