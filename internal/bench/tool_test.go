package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// BenchmarkScreen runs the screen on the demo's six nodes, in true colour.
func BenchmarkScreen(b *testing.B) {
	const watchFor = 20 * time.Second
	addr := testtool.Start(b, testtool.Command(b, "demo", "--headless")).Line()
	for _, size := range [][2]int{{80, 24}, {120, 40}, {200, 50}} {
		b.Run(fmt.Sprintf("%dx%d", size[0], size[1]), func(b *testing.B) {
			cmd := testtool.Command(b, addr)
			cmd.Env = append(cmd.Env, "COLORTERM=truecolor")
			began := time.Now()
			terminal := testtool.StartTerminal(b, size[0], size[1], cmd)
			terminal.Await("q quit")
			report(b, time.Since(began).Seconds()*1000, "first-frame-ms")

			time.Sleep(watchFor)
			report(b, peakOf(cmd.Process), "peak-MB")
			terminal.Type("q")
			terminal.End()
			seconds, state := time.Since(began).Seconds(), cmd.ProcessState
			report(b, 100*(state.UserTime()+state.SystemTime()).Seconds()/seconds, "%core")
			report(b, float64(len(terminal.Output()))/seconds/1000, "kB/s")
		})
	}
}
