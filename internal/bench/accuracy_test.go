package bench

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

// truth counts what a load sends.
type truth struct {
	load   *load
	counts map[string]float64
	total  float64
	since  time.Time
	// seek, if set, moves a replayed trace to where that run begins, so that both builds get the same part of it.
	seek func(run int)
}

func countedLoad(pipeline int, draw func() int) *truth {
	t := &truth{counts: map[string]float64{}}
	t.load = &load{clients: 8, rate: 100_000, pipeline: pipeline, next: func(out []byte) []byte {
		name := keyName(draw())
		t.counts[name]++
		t.total++
		return appendCommand(out, "GET", name)
	}}
	return t
}

// take returns each key's rate, and the total, since the last take.
func (t *truth) take() (rates map[string]float64, total float64) {
	t.load.take()
	t.load.mu.Lock()
	seconds := time.Since(t.since).Seconds()
	rates, total = t.counts, t.total/seconds
	t.counts, t.total = map[string]float64{}, 0
	t.since = time.Now()
	t.load.mu.Unlock()
	for name := range rates {
		rates[name] /= seconds
	}
	return rates, total
}

// rightOfTen counts how many of the first ten names belong in the top ten: their true rate is at least 90% of the tenth highest.
func rightOfTen(names []string, rates map[string]float64) (right float64) {
	sorted := slices.Sorted(maps.Values(rates))
	for _, name := range names[:min(len(names), 10)] {
		if rates[name] >= 0.9*sorted[len(sorted)-10] {
			right++
		}
	}
	return right
}

func intervalHolds(row *snapshot.Row, rate float64) bool {
	return float64(row.OpsLow) <= rate && rate <= float64(row.OpsHigh)
}

func measureAccuracy(b *testing.B, program string, duration time.Duration, t *truth) {
	s := start(b, program)
	t.load.start(b, s.Addr)
	builds := compareBuilds(*runs, func(k *build) {
		if t.seek != nil {
			t.load.mu.Lock()
			t.seek(len(k.values["right"]))
			t.load.mu.Unlock()
		}
		t.take()
		snap, _ := k.report(b, s.Addr, "--duration", duration.String(), "--top", "50")
		rates, total := t.take()

		var names []string
		for _, row := range snap.Keys {
			names = append(names, row.Text)
		}
		right := rightOfTen(names, rates)
		k.record("right", right)
		k.recordWhether("nine-right", right >= 9)
		k.record("sampled", float64(snap.Nodes[0].SampledPerSec))
		for name, rate := range rates {
			if rate < 0.05*total {
				continue
			}
			row, wrong := testtool.Row(snap, name), 1.0
			if row != nil {
				wrong = math.Abs(float64(row.Ops)/rate - 1)
			}
			k.record("error", 100*wrong)
			k.recordWhether("close", wrong <= 0.1)
			k.recordWhether("interval", row != nil && intervalHolds(row, rate))
		}
	})
	builds.reportEach(b, "right", mean, "right-of-10")
	builds.reportEach(b, "nine-right", percent, "%runs-with-9")
	builds.reportEach(b, "sampled", mean, "sampled/s")
	builds.reportEach(b, "close", percent, "%rates-within-10%")
	builds.reportEach(b, "error", slices.Max, "%worst-rate-error")
	builds.reportEach(b, "interval", percent, "%intervals-holding")
	if s.hasHotkeys() {
		t.take()
		names := s.plainHotkeys(b, duration)
		rates, _ := t.take()
		report(b, rightOfTen(names, rates), "HOTKEYS-right-of-10")
	}
}

// BenchmarkAccuracy compares 3 s reports with what was really sent, at 100,000
// ops/s over a million keys.
func BenchmarkAccuracy(b *testing.B) {
	onEachServer(b, func(b *testing.B, program string) {
		for _, exponent := range []float64{0.9, 1.1, 1.4} {
			b.Run(fmt.Sprint("zipf-", exponent), func(b *testing.B) {
				measureAccuracy(b, program, 3*time.Second, countedLoad(25, newZipf(exponent, million).draw))
			})
		}
		b.Run("zipf-1.2-in-runs-of-25", func(b *testing.B) {
			z, drawn, id := newZipf(1.2, million), 0, 0
			measureAccuracy(b, program, 3*time.Second, countedLoad(25, func() int {
				drawn++
				if drawn%25 == 1 {
					id = z.draw()
				}
				return id
			}))
		})
	})
}

// BenchmarkTrace replays real traces in their own order, and in a loop, for 10 s reports.
func BenchmarkTrace(b *testing.B) {
	const idBytes = 4
	if *traces == "" {
		b.Skip("give the traces' paths with TRACE=")
	}
	onEachServer(b, func(b *testing.B, program string) {
		for path := range strings.FieldsSeq(*traces) {
			b.Run(strings.TrimSuffix(filepath.Base(path), ".trace.xz"), func(b *testing.B) {
				ids, err := exec.Command("xz", "--decompress", "--stdout", path).Output()
				if err != nil {
					b.Fatal(err)
				}
				accesses, next := len(ids)/idBytes, 0
				t := countedLoad(25, func() int {
					id := binary.BigEndian.Uint32(ids[next%accesses*idBytes:])
					next++
					return int(id)
				})
				// The runs begin at even distances over the whole trace.
				t.seek = func(run int) { next = run * accesses / *runs }
				measureAccuracy(b, program, 10*time.Second, t)
			})
		}
	})
}
