package bench

import (
	"math"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

// BenchmarkRelief caches the demo's hot key (c) and copies it (r) in turn, while a second keyheat measures the effect.
func BenchmarkRelief(b *testing.B) {
	const key = "product:1001"
	addr := testtool.Start(b, testtool.Command(b, "demo", "--headless")).Line()
	observer := testtool.Follow(b, addr, "--tap", "pubsub")
	terminal := testtool.StartTerminal(b, 100, 30, testtool.Command(b, addr))
	skew := func(s *snapshot.Snapshot) snapshot.Number {
		if row := testtool.Row(s, key); row != nil {
			return s.Node(row.Node).Skew.Ops
		}
		return snapshot.Unknown()
	}
	press := func(letter string) time.Time {
		terminal.Type(letter)
		terminal.Await("enter apply")
		terminal.Type("\r")
		return time.Now()
	}
	undo := func() {
		terminal.Await("Done:")
		press("u")
		terminal.Await("Undone:")
	}
	heatUp := func() { observer.Until("the node is hot", func(s *snapshot.Snapshot) bool { return skew(s) > 4 }) }

	var cooled, uneven []float64
	for range *runs {
		heatUp()
		confirmed := press("c")
		cool := observer.Until("the node is cool", func(s *snapshot.Snapshot) bool { return skew(s) < 1.3 })
		cooled = append(cooled, cool.Time.Sub(confirmed).Seconds())
		undo()

		heatUp()
		confirmed = press("r")
		spread := observer.Until("the window is past the change", func(s *snapshot.Snapshot) bool {
			return s.Time.Sub(confirmed) > 2*time.Second
		})
		var (
			reads []float64
			worst float64
		)
		for _, row := range spread.Keys {
			if row.Original().Text == key {
				reads = append(reads, float64(row.Reads))
			}
		}
		for _, part := range reads {
			worst = max(worst, 100*math.Abs(part/mean(reads)/float64(len(reads))-1.0/3))
		}
		uneven = append(uneven, worst)
		undo()
	}
	report(b, median(cooled), "cool-s")
	report(b, quantile(cooled, 1), "worst-cool-s")
	report(b, median(uneven), "points-off-even")
	report(b, quantile(uneven, 1), "worst-points-off-even")
}
