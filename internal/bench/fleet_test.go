package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
	"github.com/keyheat/keyheat/internal/testkit/testapp"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

const fleetStaleness = 30 * time.Second

// cacheInAll publishes a cache rule, and waits until that many instances follow it.
func (s server) cacheInAll(b *testing.B, instances int) {
	r := testrule.New(rule.Cache, testapp.Key, fleetStaleness)
	testrule.Publish(b, s.Admin, r)
	testserver.Eventually(b, "all follow the rule", func() bool {
		answers, _ := statuspoll.Run(b.Context(), s.Admin, rule.DefaultPrefix, instances)
		return statuspoll.Following(answers, r.Rev) == instances
	})
}

// BenchmarkInvalidation times a write by redis-cli, until the last of 50 processes reads it. Each reads its cache every 2 ms.
func BenchmarkInvalidation(b *testing.B) {
	const processes = 50
	program := testapp.Build(b)
	onEachServer(b, func(b *testing.B, binary string) {
		for name, every := range map[string]time.Duration{"seldom": 500 * time.Millisecond, "busy": 5 * time.Millisecond} {
			b.Run(name, func(b *testing.B) {
				s := start(b, binary)
				var apps []*testapp.App
				for range processes {
					apps = append(apps, program.Start(b, "redis://"+s.Addr, "-reads", "500", "-print-changes"))
				}
				s.cacheInAll(b, processes)
				written := s.writeByCLI(b, every, time.Duration(*runs)*time.Second)

				// The value of each write is its index.
				delaysMs := make([]float64, len(written))
				for _, app := range apps {
					for next := 0; next < len(written); {
						value, seen := app.NextChange()
						for newest, _ := strconv.Atoi(value); next <= newest; next++ {
							delaysMs[next] = max(delaysMs[next], seen.Sub(written[next]).Seconds()*1000)
						}
					}
				}
				report(b, median(delaysMs), "median-ms")
				report(b, quantile(delaysMs, 0.99), "p99-ms")
				report(b, slices.Max(delaysMs), "worst-ms")
			})
		}
	})
}

// writeByCLI returns when each write was handed to redis-cli.
func (s server) writeByCLI(b *testing.B, every, length time.Duration) (written []time.Time) {
	cli := s.tool(b, "cli")
	input, err := cli.StdinPipe()
	if err == nil {
		err = cli.Start()
	}
	for began := time.Now(); err == nil && time.Since(began) < length; {
		time.Sleep(every)
		written = append(written, time.Now())
		_, err = fmt.Fprintln(input, "SET", testapp.Key, len(written)-1)
	}
	if err != nil {
		b.Fatal(err)
	}
	_ = input.Close()
	if err := cli.Wait(); err != nil {
		b.Fatal(err)
	}
	return written
}

// fleetLoad is what a server takes each second.
type fleetLoad struct{ writes, announcements, cpu float64 }

func (s server) measureFleet() fleetLoad {
	// A fleet first makes its connections, and finds out who tracks.
	const settle, length = 3 * time.Second, 4 * time.Second
	time.Sleep(settle)
	before, began := s.Info(), time.Now()
	time.Sleep(length)
	after, seconds := s.Info(), time.Since(began).Seconds()
	rate := func(command string) float64 { return float64(after.Calls[command]-before.Calls[command]) / seconds }
	return fleetLoad{rate("incr"), rate("publish"), (after.BusySeconds - before.BusySeconds) / seconds}
}

// BenchmarkBusyCachedKey has 200 instances read a key 100 times a second each, while ten of them write it 10,000 times a
// second in all. It measures the server without a rule, and then with a cache rule.
func BenchmarkBusyCachedKey(b *testing.B) {
	const instances = 200
	programs := map[string]testapp.Program{"current": testapp.Build(b), "version-1": testapp.BuildWithVersion1(b)}
	onEachServer(b, func(b *testing.B, binary string) {
		for name, program := range programs {
			b.Run(name, func(b *testing.B) {
				s := start(b, binary)
				program.Start(b, "redis://"+s.Addr, "-instances", fmt.Sprint(instances), "-writers", "10", "-writes", "1000")
				without := s.measureFleet()
				s.cacheInAll(b, instances)
				with := s.measureFleet()
				report(b, without.writes, "writes/s-no-rule")
				report(b, with.writes, "writes/s")
				report(b, 100*without.cpu, "%core-no-rule")
				report(b, 100*with.cpu, "%core")
				report(b, with.cpu/without.cpu, "cpu-ratio")
			})
		}
	})
}

// BenchmarkAnnouncements counts the changed messages that a server delivers, when each instance writes a cached key five times a second.
func BenchmarkAnnouncements(b *testing.B) {
	old, current := testapp.BuildWithVersion1(b), testapp.Build(b)
	for _, instances := range []int{25, 100} {
		for name, programs := range map[string][2]testapp.Program{
			"version-1": {old, old}, "current": {current, current}, "current-beside-one-old-reader": {current, old},
		} {
			b.Run(fmt.Sprint(instances, "/", name), func(b *testing.B) {
				s, writers := server{Server: testserver.Start(b)}, fmt.Sprint(instances-1)
				programs[0].Start(b, "redis://"+s.Addr, "-instances", writers, "-writers", writers, "-writes", "5")
				programs[1].Start(b, "redis://"+s.Addr)
				s.cacheInAll(b, instances)
				load := s.measureFleet()
				report(b, load.announcements*float64(instances), "deliveries/s")
				report(b, 100*load.cpu, "%core")
			})
		}
	}
}
