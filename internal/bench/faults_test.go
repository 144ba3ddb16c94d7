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

func pass(keyheat *testtool.Process, length time.Duration) {
	for until := time.Now().Add(length); time.Now().Before(until); {
		keyheat.Next()
	}
}

// suffer holds a fault for longer than any of keyheat's timeouts, and returns how long keyheat then takes to be right.
func suffer(site *testfault.Deployment, fault testfault.Fault, keyheat *testtool.Process) (seconds float64) {
	shown, end := fault.Begin(site)
	keyheat.Until(fault.Name+" is shown", shown)
	pass(keyheat, 6*time.Second+rand.N(2*time.Second))
	end()
	ended := time.Now()
	return keyheat.Until("all is right after "+fault.Name, site.IsRight).Time.Sub(ended).Seconds()
}

// BenchmarkRecovery gives the time from the end of each fault.
func BenchmarkRecovery(b *testing.B) {
	for _, fault := range testfault.Faults {
		b.Run(fault.Name, func(b *testing.B) {
			site := fault.NewDeployment(b)
			keyheat := testtool.Follow(b, site.Args...)
			keyheat.Until("all is right", site.IsRight)
			var took []float64
			for range min(*runs, 3) {
				took = append(took, suffer(site, fault, keyheat))
			}
			report(b, slices.Max(took), "worst-s")
		})
	}
}

var leftBehind = regexp.MustCompile(`flags=\w*O|name=keyheat|tracking-active 1`)

// BenchmarkExit ends keyheat while it has a collection running, or on a server without HOTKEYS a burst.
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

// BenchmarkSoak runs the screen for 20 minutes, with a fault a minute. A second keyheat judges each.
func BenchmarkSoak(b *testing.B) {
	const minutes = 20
	site, dir := testfault.NewCluster(b), b.TempDir()
	judge, tap := testtool.Follow(b, site.Args...), "unix://"+filepath.Join(dir, "tap")
	cmd := testtool.Command(b, append(site.Args, "--tap", tap, "--record", filepath.Join(dir, "recording"))...)
	inside := traceRuntime(b, cmd)
	terminal := testtool.StartTerminal(b, 120, 40, cmd)
	churn(b, site.Servers[2].Addr, tap)

	var took []float64
	faults := slices.DeleteFunc(slices.Clone(testfault.Faults), func(f testfault.Fault) bool { return strings.HasPrefix(f.Name, "sentinel") })
	for minute, began := 1, time.Now(); minute <= minutes; minute++ {
		judge.Until("all is right", site.IsRight)
		took = append(took, suffer(site, faults[minute%len(faults)], judge))
		pass(judge, time.Until(began.Add(time.Duration(minute)*time.Minute)))
		terminal.Await(testfault.Key + " is")
		files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
		// The screen's past is full after ten minutes.
		if minute == 2 || minute == 11 || minute == 15 || minute == minutes {
			at := "-at-" + strconv.Itoa(minute)
			report(b, float64(inside.heapMB.Load()), "heap-MB"+at)
			report(b, peakOf(cmd.Process), "peak-MB"+at)
			report(b, float64(inside.goroutines.Load()), "goroutines"+at)
			report(b, float64(len(files)), "files"+at)
			report(b, float64(site.Open())/2, "connections"+at)
		}
	}
	report(b, slices.Max(took), "worst-s-to-recover")
	terminal.Type("q")
	terminal.End()
}

// churn has a new instance each second, with a new name and address, read 2,000 keys that were never seen, of ever new patterns.
func churn(b *testing.B, addr, tap string) {
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	instance := func(number int) {
		name, dialer := fmt.Sprint("web-", number), net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(number>>8), byte(number))}}
		rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}, ClientName: name, Dialer: dialer.DialContext, ReadTimeout: time.Second, MaxRedirects: 1})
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
