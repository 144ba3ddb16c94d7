package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// BenchmarkScreen runs the screen on the demo's six nodes, in true colour. Its figures are medians of up to three runs.
func BenchmarkScreen(b *testing.B) {
	const watchFor = 20 * time.Second
	addr := testtool.Start(b, testtool.Command(b, "demo", "--headless")).Line()
	for _, size := range [][2]int{{80, 24}, {120, 40}, {200, 50}} {
		b.Run(fmt.Sprintf("%dx%d", size[0], size[1]), func(b *testing.B) {
			builds := compareBuilds(min(*runs, 3), func(k *build) {
				cmd := k.command(b, addr)
				cmd.Env = append(cmd.Env, "COLORTERM=truecolor")
				began := time.Now()
				terminal := testtool.StartTerminal(b, size[0], size[1], cmd)
				terminal.Await("q quit")
				k.record("first-frame-ms", time.Since(began).Seconds()*1000)

				time.Sleep(watchFor)
				k.record("peak-MB", peakOf(cmd.Process))
				terminal.Type("q")
				terminal.End()
				seconds := time.Since(began).Seconds()
				k.record("%core", 100*cpuTaken(cmd)/seconds)
				k.record("kB/s", float64(len(terminal.Output()))/seconds/1000)
			})
			for _, unit := range []string{"first-frame-ms", "peak-MB", "%core", "kB/s"} {
				builds.report(b, unit, median, unit)
			}
		})
	}
}
