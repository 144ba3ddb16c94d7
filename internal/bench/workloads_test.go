package bench

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/testkit/testload"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/internal/testkit/workload"
	"github.com/keyheat/keyheat/model/snapshot"
)

var calmFor = flag.Duration("calm", 10*time.Minute, "how long FalseAlarms watches each calm workload")

// workloadOnServer is a server that holds a workload's values.
type workloadOnServer struct {
	workload.Workload
	server server
}

func startServerFor(b *testing.B, binary string, w workload.Workload) workloadOnServer {
	s := start(b, binary)
	if w.Sources == string(snapshot.Hotkeys) && !s.hasHotkeys() {
		b.Skip("it has no HOTKEYS")
	}
	testload.Store(b, s.Server, w)
	return workloadOnServer{w, s}
}

// args returns the arguments with which keyheat watches the workload.
func (w workloadOnServer) args() []string {
	args := []string{w.server.Addr, "--top", "100"}
	if w.Sources != "" {
		args = append(args, "--sources", w.Sources)
	}
	return args
}

func (w workloadOnServer) isNamedIn(s *snapshot.Snapshot) bool { return testtool.NamesKey(s, w.Hot) }

// BenchmarkWorkloads runs each workload of the table. The builds take turns, because
// each would pay for the other's bursts, and a server runs only one HOTKEYS collection.
//
// A report gives up if a saturated server is too slow with its first answer.
// A false all-clear is a report on a hot key for which --fail-on-hot gives 0. The intervals are those of the
// hot key and of the three most popular keys of a Zipf stream, in the reports that list them.
func BenchmarkWorkloads(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		for _, w := range workload.Table {
			b.Run(w.Name, func(b *testing.B) {
				running := startServerFor(b, binary, w)
				measure := running.measureReport
				if testload.Changes(w) {
					measure = running.measureChange
				}
				builds := compareBuilds(*runs, func(k *build) { measure(b, k) })
				builds.reportEach(b, "all-clear", sum, "false-all-clears")
				builds.reportEach(b, "named", sum, "named")
				builds.reportEach(b, "gave-up", sum, "gave-up")
				builds.reportEach(b, "hot-interval", percent, "%hot-intervals-holding")
				builds.reportEach(b, "interval", percent, "%intervals-holding")
				builds.reportEach(b, "interval", count, "intervals")
				builds.reportEach(b, "flagged", median, "flagged-s")
				builds.reportEach(b, "flagged", slices.Max, "flagged-worst-s")
			})
		}
	})
}

// measureReport judges one report of the default length.
func (w workloadOnServer) measureReport(b *testing.B, k *build) {
	traffic, truth := testload.Start(b, w.server.Addr, w.Workload)
	defer traffic.Stop()
	traffic.StartClock()
	result := testtool.Run(b, k.command(b, append([]string{"report", "--json", "--fail-on-hot"}, w.args()...)...))
	k.recordWhether("gave-up", result.Stdout == "")
	if result.Stdout == "" {
		b.Logf("%s: %s", k, result.Stderr)
		return
	}
	snap, status := testtool.ParseReport(b, result), result.Status
	if w.Hot != "" {
		if status == 0 && k.path == "" && testing.Verbose() {
			b.Logf("a false all-clear: %s", result.Stdout)
		}
		k.recordWhether("all-clear", status == 0)
		k.recordWhether("named", w.isNamedIn(snap))
	}
	w.recordIntervals(b, k, snap, truth, windowStart(snap))
}

// measureChange times how long the key takes to be named, and judges the live window of a few seconds after the change.
func (w workloadOnServer) measureChange(b *testing.B, k *build) {
	// A key that has not been named by giveUpAfter is recorded with that time.
	const judgeAfter, giveUpAfter = 3 * time.Second, 15 * time.Second
	traffic, truth := testload.Start(b, w.server.Addr, w.Workload)
	defer traffic.Stop()
	keyheat := k.follow(b, w.args()...)
	defer keyheat.Stop()
	// The change falls anywhere between two polls.
	time.Sleep(rand.N(clock.Tick))
	change := traffic.StartClock().Add(workload.ChangeAt)

	var judged *snapshot.Snapshot
	flagged := giveUpAfter
	for judged == nil || flagged == giveUpAfter && time.Since(change) < giveUpAfter {
		snap := keyheat.Next()
		if w.isNamedIn(snap) {
			flagged = min(flagged, time.Since(change))
		}
		if judged == nil && snap.Time.Sub(change) >= judgeAfter {
			judged = snap
		}
	}
	k.record("flagged", flagged.Seconds())
	k.recordWhether("named", w.isNamedIn(judged))
	k.recordWhether("all-clear", !w.isNamedIn(judged) && !judged.Has(snapshot.Blind, snapshot.Unexplained))
	// The live window is meant to give the present rate, so the truth leaves out the time before the change.
	from := windowStart(judged)
	if from.Before(change) {
		from = change
	}
	w.recordIntervals(b, k, judged, truth, from)
}

// windowEnd is the time of the node's last poll.
func windowEnd(s *snapshot.Snapshot) time.Time { return s.Time.Add(-s.Nodes[0].AgeMs.Duration()) }

func windowStart(s *snapshot.Snapshot) time.Time {
	return windowEnd(s).Add(-time.Duration(float64(s.Seconds) * float64(time.Second)))
}

func (w workloadOnServer) recordIntervals(b *testing.B, k *build, snap *snapshot.Snapshot, truth *testload.Truth, from time.Time) {
	for _, key := range truth.Keys() {
		row := testtool.Row(snap, key)
		if row == nil || !row.OpsLow.Known() {
			continue
		}
		least, most := truth.Rate(key, from, windowEnd(snap), snap.Nodes[0].LatencyMs.Duration())
		holds := float64(row.OpsLow) <= most && least <= float64(row.OpsHigh)
		if !holds && testing.Verbose() {
			b.Logf("%s: %s has %.0f to %.0f ops/s, but keyheat gives %.0f [%.0f, %.0f]", k, key, least, most, row.Ops, row.OpsLow, row.OpsHigh)
		}
		k.recordWhether("interval", holds)
		if key == w.Hot {
			k.recordWhether("hot-interval", holds)
		}
	}
}

// BenchmarkFalseAlarms follows each calm workload for the time that -calm gives.
// A false alarm is a finding above a notice, and counts once for as long as it lasts.
func BenchmarkFalseAlarms(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		for _, w := range workload.Table {
			if w.Hot != "" {
				continue
			}
			b.Run(w.Name, func(b *testing.B) {
				running := startServerFor(b, binary, w)
				builds := compareBuilds(1, func(k *build) { running.measureFalseAlarms(b, k) })
				builds.reportEach(b, "alarms", sum, "false-alarms")
				builds.reportEach(b, "notice", percent, "%snapshots-with-notice")
			})
		}
	})
}

func (w workloadOnServer) measureFalseAlarms(b *testing.B, k *build) {
	traffic, _ := testload.Start(b, w.server.Addr, w.Workload)
	defer traffic.Stop()
	keyheat := k.follow(b, w.args()...)
	defer keyheat.Stop()
	var lasting []snapshot.Kind
	for began := traffic.StartClock(); time.Since(began) < *calmFor; {
		var alarms []snapshot.Kind
		hasNotice, newAlarms := false, 0.0
		for _, f := range keyheat.Next().Findings {
			if f.Severity == snapshot.Notice {
				hasNotice = true
				continue
			}
			alarms = append(alarms, f.Kind)
			if !slices.Contains(lasting, f.Kind) {
				newAlarms++
				b.Logf("%s, after %.1f s: %s", k, time.Since(began).Seconds(), f.Text)
			}
		}
		lasting = alarms
		k.record("alarms", newAlarms)
		k.recordWhether("notice", hasNotice)
	}
}
