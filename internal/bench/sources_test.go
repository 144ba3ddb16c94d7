package bench

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// fill makes the keys that keyName names.
func (s server) fill(b *testing.B, count int) {
	err := s.Admin.Eval(b.Context(), "for id = 0, ARGV[1] - 1 do redis.call('SET', 'key:' .. id, 'v') end return 1", nil, count).Err()
	if err != nil {
		b.Fatal(err)
	}
}

func (s server) hasHotkeys() bool { i := s.Info(); return !i.Valkey && i.Version.AtLeast(8, 6) }

// cliHotkeys returns redis-cli's ranking.
func (s server) cliHotkeys(b *testing.B) (names []string) {
	out, err := s.tool(b, "cli", "--hotkeys").Output()
	if err != nil {
		b.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`keyname: "?(key:\d+)`).FindAllSubmatch(out, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

// plainHotkeys returns the server's own HOTKEYS ranking by bytes. For GETs of equal size, that is a ranking by rate.
func (s server) plainHotkeys(b *testing.B, duration time.Duration) (names []string) {
	s.Do("HOTKEYS START METRICS 2 CPU NET COUNT 10 DURATION %d", int(duration.Seconds())+1)
	time.Sleep(duration)
	reply := redis.NewHotKeysCmd(b.Context(), "HOTKEYS", "GET")
	if err := s.Admin.Process(b.Context(), reply); err != nil {
		b.Fatal(err)
	}
	s.Do("HOTKEYS STOP")
	s.Do("HOTKEYS RESET")
	for _, entry := range reply.Val().ByNetBytes {
		names = append(names, entry.Key)
	}
	return names
}

// BenchmarkSources takes turns between keyheat's sources and their peers on one
// server: 100,000 ops/s of Zipf 1.1 over a million keys, whose ranks change for each run.
// Each one's cost is the server's CPU over that of the stretches before and after it.
func BenchmarkSources(b *testing.B) {
	const watchFor, rest = 5 * time.Second, 2 * time.Second
	onEachServer(b, func(b *testing.B, binary string) {
		s := start(b, binary, "maxmemory 2gb", "maxmemory-policy allkeys-lfu")
		s.fill(b, million)
		z, shift := newZipf(1.1, million), 0
		t := countedLoad(25, func() int { return (z.draw() + shift) % million })
		t.load.start(b, s.Addr)

		results := map[string][]float64{}
		keyheat := func(name string, args ...string) func() []string {
			return func() (names []string) {
				snap := testtool.Report(b, append(args, s.Addr, "--duration", watchFor.String())...)
				results[name+"-%core-charged"] = append(results[name+"-%core-charged"], 100*float64(snap.Cost))
				for _, row := range snap.Keys {
					names = append(names, row.Text)
				}
				return names
			}
		}
		finders := map[string]func() []string{
			"auto":          keyheat("auto"),
			"auto-and-scan": keyheat("auto-and-scan", "--sources", "sample,hotkeys,lfu"),
			"redis-cli":     func() []string { return s.cliHotkeys(b) },
		}
		if s.hasHotkeys() {
			finders["hotkeys"] = keyheat("hotkeys", "--sources", "hotkeys")
			finders["HOTKEYS"] = func() []string { return s.plainHotkeys(b, watchFor) }
		}
		for range *runs {
			t.load.mu.Lock()
			shift += million / 97
			t.load.mu.Unlock()
			before := measurePhase(s, t.load, rest).core
			for name, find := range finders {
				t.take()
				cpu, began := s.Info().BusySeconds, time.Now()
				names := find()
				during := (s.Info().BusySeconds - cpu) / time.Since(began).Seconds()
				rates, _ := t.take()
				after := measurePhase(s, t.load, rest).core
				results[name+"-right-of-10"] = append(results[name+"-right-of-10"], rightOfTen(names, rates))
				results[name+"-%core-measured"] = append(results[name+"-%core-measured"], 100*(during-(before+after)/2))
				before = after
			}
		}
		for unit, values := range results {
			if strings.HasSuffix(unit, "measured") {
				report(b, median(values), unit)
			} else {
				report(b, mean(values), unit)
			}
		}
	})
}

// BenchmarkCollectionPrice measures what a collection like keyheat's adds to each command of a saturated server.
func BenchmarkCollectionPrice(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		s := start(b, binary)
		if !s.hasHotkeys() {
			b.Skip("it has no HOTKEYS")
		}
		l := &load{clients: 16, pipeline: 100, next: setsOf(0, 0)}
		l.start(b, s.Addr)
		var extra []float64
		for range *runs {
			alone := measurePhase(s, l, time.Second).perCommand
			s.Do("HOTKEYS START METRICS 2 CPU NET COUNT 32 DURATION 5 SAMPLE 3")
			extra = append(extra, measurePhase(s, l, time.Second).perCommand-alone)
			s.Do("HOTKEYS STOP")
		}
		report(b, 1e9*median(extra), "ns/command")
	})
}
