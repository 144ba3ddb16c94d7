package bench

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/client"
	"github.com/keyheat/keyheat/internal/testkit/testfault"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

// readFor reads and drops snapshots for the given time.
func readFor(keyheat *testtool.Process, length time.Duration) {
	for until := time.Now().Add(length); time.Now().Before(until); {
		keyheat.Next()
	}
}

// timeRecovery holds a fault for longer than any of keyheat's timeouts, ends it,
// and returns how long keyheat then takes to show a healthy deployment.
func timeRecovery(deployment *testfault.Deployment, fault testfault.Fault, keyheat *testtool.Process) (seconds float64) {
	shown, end := fault.Begin(deployment)
	keyheat.Until(fault.Name+" is shown", shown)
	readFor(keyheat, 6*time.Second+rand.N(2*time.Second))
	end()
	ended := time.Now()
	return keyheat.Until("it is shown as healthy after "+fault.Name, deployment.IsHealthy).Time.Sub(ended).Seconds()
}

// BenchmarkRecovery measures how long keyheat takes to recover after the end of each fault.
func BenchmarkRecovery(b *testing.B) {
	for _, fault := range testfault.Faults {
		b.Run(fault.Name, func(b *testing.B) {
			deployment := fault.NewDeployment(b)
			keyheat := testtool.Follow(b, deployment.Args...)
			keyheat.Until("it is shown as healthy", deployment.IsHealthy)
			var took []float64
			for range min(*runs, 3) {
				took = append(took, timeRecovery(deployment, fault, keyheat))
			}
			report(b, slices.Max(took), "worst-s")
		})
	}
}

var leftBehind = regexp.MustCompile(`flags=\w*O|name=keyheat|tracking-active 1`)

// BenchmarkExit ends keyheat during a HOTKEYS collection, or during a burst on a server without HOTKEYS,
// and measures how long the server takes to be rid of it.
func BenchmarkExit(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		s := start(b, binary)
		s.Drive(testfault.Rate, testserver.Cmd("GET", "hot"))
		state := func() string {
			return fmt.Sprint(s.Do("CLIENT LIST"), s.Admin.Do(b.Context(), "HOTKEYS", "GET").Val())
		}
		underWay := regexp.MustCompile(`flags=\w*O`)
		if s.Info().Version.AtLeast(8, 6) && !s.Info().Valkey {
			underWay = regexp.MustCompile(`tracking-active 1`)
		}
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			var took []float64
			for range *runs {
				keyheat := testtool.Follow(b, s.Addr)
				keyheat.Until("it has settled", func(s *snapshot.Snapshot) bool { return s.Settled })
				testserver.Eventually(b, "it is caught at work", func() bool { return underWay.MatchString(state()) })
				began := time.Now()
				_ = keyheat.Process.Signal(signal)
				testserver.Eventually(b, "nothing is left", func() bool { return !leftBehind.MatchString(state()) })
				took = append(took, time.Since(began).Seconds())
				keyheat.Stop()
			}
			report(b, slices.Max(took), "worst-s-"+signal.String())
		}
	})
}

// BenchmarkSoak runs the screen for 20 minutes, with a fault a minute. A second keyheat times each recovery.
func BenchmarkSoak(b *testing.B) {
	const minutes = 20
	deployment, dir := testfault.NewCluster(b), b.TempDir()
	observer := testtool.Follow(b, deployment.Args...)
	tap := "unix://" + filepath.Join(dir, "tap")
	cmd := testtool.Command(b, append(deployment.Args, "--tap", tap, "--record", filepath.Join(dir, "recording"))...)
	usage := traceRuntime(b, cmd)
	terminal := testtool.StartTerminal(b, 120, 40, cmd)
	churn(b, deployment.Servers[2].Addr, tap)

	var took []float64
	faults := slices.DeleteFunc(slices.Clone(testfault.Faults), func(f testfault.Fault) bool {
		return strings.HasPrefix(f.Name, "sentinel")
	})
	for minute, began := 1, time.Now(); minute <= minutes; minute++ {
		observer.Until("it is shown as healthy", deployment.IsHealthy)
		took = append(took, timeRecovery(deployment, faults[minute%len(faults)], observer))
		readFor(observer, time.Until(began.Add(time.Duration(minute)*time.Minute)))
		terminal.Await(testfault.Key + " is")
		files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
		// The screen's history is full after ten minutes.
		if minute == 2 || minute == 11 || minute == 15 || minute == minutes {
			at := "-at-" + strconv.Itoa(minute)
			report(b, float64(usage.heapMB.Load()), "heap-MB"+at)
			report(b, peakOf(cmd.Process), "peak-MB"+at)
			report(b, float64(usage.goroutines.Load()), "goroutines"+at)
			report(b, float64(len(files)), "files"+at)
			report(b, float64(deployment.Open())/2, "connections"+at)
		}
	}
	report(b, slices.Max(took), "worst-s-to-recover")
	terminal.Type("q")
	terminal.End()
}

// churn starts an application instance each second, with a new name and address.
// Each reads 2,000 keys that were never seen before, of a new pattern.
func churn(b *testing.B, addr, tap string) {
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	instance := func(number int) {
		name := fmt.Sprint("web-", number)
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(number>>8), byte(number))}}
		rdb := redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{addr}, ClientName: name, Dialer: dialer.DialContext, ReadTimeout: time.Second, MaxRedirects: 1,
		})
		defer rdb.Close()
		heat, err := client.Attach(rdb, client.Options{App: fmt.Sprint("shop-", number/30), Instance: name, Tap: tap})
		if err != nil {
			b.Error(err)
			return
		}
		defer heat.Close()
		for began := time.Now(); time.Since(began) < time.Second; time.Sleep(10 * time.Millisecond) {
			pipe := rdb.Pipeline()
			for range 20 {
				pipe.Get(b.Context(), fmt.Sprintf("%c%c:%x:%d", 'g'+number%20, 'g'+number/20%20, rand.Uint32(), rand.Int()))
			}
			_, _ = pipe.Exec(b.Context()) // the faults make some fail
		}
	}
	running.Go(func() {
		for number := 1; b.Context().Err() == nil; number++ {
			running.Go(func() { instance(number) })
			time.Sleep(time.Second)
		}
	})
}
