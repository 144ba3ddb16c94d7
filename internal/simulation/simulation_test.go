package simulation

import (
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/testkit/workload"
	"github.com/keyheat/keyheat/model/snapshot"
)

var seeds = flag.Int("seeds", 60, "how many times to run each workload")

// simulated leaves out the workloads that need HOTKEYS, or a server that is slow to answer.
func simulated(t *testing.T, test func(*testing.T, workload.Workload)) {
	for _, w := range workload.Table {
		if w.Sources == "" && w.Streams[0].Command != "LPOS" {
			t.Run(w.Name, func(t *testing.T) {
				t.Parallel()
				test(t, w)
			})
		}
	}
}

func rowOf(s *snapshot.Snapshot, name string) *snapshot.Row {
	if i := slices.IndexFunc(s.Keys, func(row snapshot.Row) bool { return row.Text == name }); i >= 0 {
		return &s.Keys[i]
	}
	return nil
}

func isHot(s *snapshot.Snapshot, name string) bool {
	row := rowOf(s, name)
	return row != nil && row.Hot
}

func isAboveNotice(f snapshot.Finding) bool { return f.Severity != snapshot.Notice }

func TestReportsGiveNoFalseAllClearAndTheirIntervalsHold(t *testing.T) {
	simulated(t, func(t *testing.T, w workload.Workload) {
		const length = 5 * time.Second
		// A report that begins after a change sees only the traffic that follows it.
		w.Streams = slices.DeleteFunc(slices.Clone(w.Streams), func(s workload.Stream) bool { return s.Until > 0 })
		for i := range w.Streams {
			w.Streams[i].From = 0
		}
		// In a calm workload, the intervals are checked on the busiest key.
		subject := w.Hot
		if subject == "" {
			subject = w.Streams[0].Keys.NameOf(0)
		}
		var named, unexplained, listed, held int
		for seed := range *seeds {
			watcher := newWatcher(w, length, uint64(seed))
			watcher.keep = func(*snapshot.Snapshot) bool { return false }
			s := watcher.run(length)
			switch {
			case w.Hot == "" && (slices.ContainsFunc(s.Findings, isAboveNotice) || len(s.Findings) > 0 && !w.MayBeUnexplained):
				t.Errorf("seed %d: %s", seed, s.Verdict)
			case isHot(s, w.Hot):
				named++
			case s.Has(snapshot.Unexplained, snapshot.Blind) && w.MayBeUnexplained:
				unexplained++
			case w.Hot != "":
				t.Errorf("seed %d: %s", seed, s.Verdict)
			}
			if row, truth := rowOf(s, subject), watcher.server.trueOps(subject); row != nil && row.OpsLow > 0 {
				listed++
				if float64(row.OpsLow) <= truth && truth <= float64(row.OpsHigh) {
					held++
				}
			}
		}
		t.Logf("of %d reports, %d name the key and %d say unexplained; %d of %d intervals hold", *seeds, named, unexplained, held, listed)
		if held < listed*9/10 {
			t.Errorf("only %d of %d intervals hold", held, listed)
		}
	})
}

func TestNewHotKeyIsFlaggedInTime(t *testing.T) {
	for name, want := range map[string]struct{ median, worst time.Duration }{
		"jump":                       {300 * time.Millisecond, 800 * time.Millisecond},
		"jump-after-flood":           {time.Second, time.Second},
		"counter-among-large-writes": {1500 * time.Millisecond, 1500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, length := workload.Named(name), workload.ChangeAt+3*time.Second
			var delays []time.Duration
			for seed := range *seeds {
				watcher := newWatcher(w, length, uint64(seed))
				watcher.keep = func(s *snapshot.Snapshot) bool { return isHot(s, w.Hot) }
				watcher.run(length)
				if len(watcher.live) == 0 {
					t.Fatalf("seed %d: it is never flagged", seed)
				}
				delays = append(delays, watcher.live[0].Time.Sub(start)-workload.ChangeAt)
			}
			slices.Sort(delays)
			median, worst := delays[len(delays)/2], delays[len(delays)-1]
			t.Logf("median %v, worst %v", median, worst)
			if median > want.median || worst > want.worst {
				t.Errorf("it takes a median of %v, and at worst %v", median, worst)
			}
		})
	}
}

func TestLongWatchKeepsToItsBudgetAndRaisesNoFalseAlarm(t *testing.T) {
	const ticksInMinute = int(time.Minute / clock.Tick)
	simulated(t, func(t *testing.T, w workload.Workload) {
		length := 3 * time.Minute
		if w.Hot == "" {
			length = 10 * time.Minute
		}
		watcher, wrong, snapshots := newWatcher(w, length, 1), 0, 0
		watcher.keep = func(s *snapshot.Snapshot) bool {
			if s.Time.Sub(start) > 2*workload.ChangeAt {
				snapshots++
				if (s.Headline() == "OK") == (w.Hot != "") {
					wrong++
				}
			}
			return w.Hot == "" && s.Settled && slices.ContainsFunc(s.Findings, isAboveNotice)
		}
		watcher.run(length)
		for _, s := range watcher.live[:min(len(watcher.live), 3)] {
			t.Errorf("after %v: %s", s.Time.Sub(start), s.Verdict)
		}

		var minutes []time.Duration
		for i := ticksInMinute; i < len(watcher.spent); i++ {
			minutes = append(minutes, watcher.spent[i]-watcher.spent[i-ticksInMinute])
		}
		costliest, calm := slices.Max(minutes), slices.Max(minutes[ticksInMinute+20:])
		t.Logf("%d of %d live headlines are off; the costliest minute takes %v, and after the first %v", wrong, snapshots, costliest, calm)
		if costliest > 600*time.Millisecond || w.Hot == "" && !w.MayBeUnexplained && calm > 300*time.Millisecond {
			t.Errorf("the costliest minute takes %v, and after the first %v", costliest, calm)
		}
		if (w.Hot != "" || !w.MayBeUnexplained) && wrong > snapshots/100 {
			t.Errorf("%d of %d live headlines are wrong", wrong, snapshots)
		}
	})
}

func TestShortReportHasNineOfTheTopTen(t *testing.T) {
	t.Parallel()
	keys := workload.Keys{Name: "key:*", Count: 1_000_000, Zipf: 0.9}
	w := workload.Workload{Streams: []workload.Stream{{Command: "GET", Keys: keys, Rate: 100_000, Pipeline: 25}}}
	good := 0
	for seed := range *seeds {
		right := 0
		for _, row := range newWatcher(w, 3*time.Second, uint64(seed)).run(3 * time.Second).Keys[:10] {
			// A key within a tenth of the true tenth's rate counts as right.
			if key, _ := strconv.Atoi(strings.TrimPrefix(row.Text, "key:")); keys.Share(key) >= 0.9*keys.Share(9) {
				right++
			}
		}
		if right >= 9 {
			good++
		}
	}
	t.Logf("%d of %d reports have nine of the top ten", good, *seeds)
	if good < *seeds*9/10 {
		t.Errorf("only %d of %d reports have nine of the top ten", good, *seeds)
	}
}
