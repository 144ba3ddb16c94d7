package bench

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// truth counts what a load sends.
type truth struct {
	load   *load
	counts map[string]float64
	total  float64
	since  time.Time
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

func measureAccuracy(b *testing.B, program string, duration time.Duration, t *truth) {
	s := start(b, program)
	t.load.start(b, s.Addr)
	var right, errors, held, sampled []float64
	for range *runs {
		t.take()
		snap := testtool.Report(b, s.Addr, "--duration", duration.String(), "--top", "50")
		rates, total := t.take()

		var names []string
		for _, row := range snap.Keys {
			names = append(names, row.Text)
		}
		right = append(right, rightOfTen(names, rates))
		sampled = append(sampled, float64(snap.Nodes[0].SampledPerSec))
		for name, rate := range rates {
			if rate < 0.05*total {
				continue
			}
			wrong, inside := 1.0, 0.0
			if row := testtool.Row(snap, name); row != nil {
				wrong = math.Abs(float64(row.Ops)/rate - 1)
				if float64(row.OpsLow) <= rate && rate <= float64(row.OpsHigh) {
					inside = 1
				}
			}
			errors = append(errors, wrong)
			held = append(held, inside)
		}
	}
	report(b, mean(right), "right-of-10")
	report(b, 100*fraction(right, func(n float64) bool { return n >= 9 }), "%runs-with-9")
	report(b, mean(sampled), "sampled/s")
	if len(errors) > 0 {
		report(b, 100*fraction(errors, func(e float64) bool { return e <= 0.1 }), "%rates-within-10%")
		report(b, 100*slices.Max(errors), "%worst-rate-error")
		report(b, 100*mean(held), "%intervals-holding")
	}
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

// BenchmarkTrace replays a real trace in a loop, for 10 s reports.
func BenchmarkTrace(b *testing.B) {
	if *trace == "" {
		b.Skip("give the trace's path with TRACE=")
	}
	ids, err := exec.Command("xz", "--decompress", "--stdout", *trace).Output()
	if err != nil {
		b.Fatal(err)
	}
	onEachServer(b, func(b *testing.B, program string) {
		at := 0
		measureAccuracy(b, program, 10*time.Second, countedLoad(25, func() int {
			at = (at + 4) % len(ids)
			return int(binary.BigEndian.Uint32(ids[at:]))
		}))
	})
}
