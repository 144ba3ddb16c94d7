package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/output/live"
	"github.com/keyheat/keyheat/internal/output/timeline"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
)

const addr = "10.0.0.1:6379"

// timedWriter notes how long after its start each report was written.
type timedWriter struct {
	start time.Time
	times []time.Duration
}

func (w *timedWriter) Write(report []byte) (int, error) {
	w.times = append(w.times, time.Since(w.start))
	return len(report), nil
}

// addTraffic waits, then feeds the model with 20,000 ops/s for that time, of which one key has the given percentage.
// A poll that comes before a whole tick has passed is early.
func addTraffic(m *model.Model, length time.Duration, hotPercent int) {
	const bursts, commands = 8, 100
	time.Sleep(length)
	ops := 20_000 * length.Seconds()
	batch := model.Batch{Weight: ops / bursts / commands, Ops: commands}
	for i := range commands {
		key := fmt.Sprint("key:", i)
		if i < hotPercent {
			key = "hot"
		}
		batch.Accesses = append(batch.Accesses, model.Access{Key: []byte(key), Command: "GET", Run: i})
	}
	for range bursts {
		m.AddBatch(addr, &batch)
	}
	m.AddPoll(addr, model.Poll{
		Time: time.Now(), Interval: clock.Tick, Early: length < clock.Tick, Sources: []snapshot.Source{snapshot.Sample},
		Usage: model.Usage{Seconds: length.Seconds(), Ops: ops},
	})
}

func TestFollowPrintsAChangedVerdictAtOnce(t *testing.T) {
	// The ticks' snapshots are taken 35 ms after each quarter of a second. An early poll brings a hot key at 1,400 ms.
	for format, wantMillis := range map[string][]int{
		"text": {1035, 1400},
		"json": {285, 535, 785, 1035, 1285, 1400, 1535, 1785, 2035},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := model.New(model.Config{Target: addr, Thresholds: diagnosis.DefaultThresholds(), Budget: 0.01, Start: time.Now()})
			m.SetMembers("standalone", []model.Member{{Addr: addr, Role: snapshot.Primary}}, nil, time.Now())
			feed := live.New(m, timeline.Alerts{})
			go feed.Run(t.Context())
			go func() {
				for range 5 {
					addTraffic(m, clock.Tick, 0)
				}
				addTraffic(m, 150*time.Millisecond, 80)
			}()
			out := &timedWriter{start: time.Now()}
			_, err := Run(t.Context(), feed, out, Options{Follow: true, JSON: format == "json", Duration: 2 * time.Second, Top: 20})
			var want []time.Duration
			for _, ms := range wantMillis {
				want = append(want, time.Duration(ms)*time.Millisecond)
			}
			if err != nil || !slices.Equal(out.times, want) {
				t.Errorf("%s was printed at %v, want %v; the error is %v", format, out.times, want, err)
			}
		})
	}
}

func TestUnexplainedLoadIsNeverAnAllClear(t *testing.T) {
	unexplained := snapshot.Finding{Kind: snapshot.Unexplained, Severity: snapshot.Notice, Node: addr}
	hot := snapshot.Finding{Kind: snapshot.ReadHot, Node: addr, Key: &snapshot.Key{}}
	for name, c := range map[string]struct {
		snapshots  [][]snapshot.Finding
		hot, blind bool
	}{
		"unexplained":            {[][]snapshot.Finding{{unexplained}}, false, true},
		"a spike that passed":    {[][]snapshot.Finding{{unexplained}, nil}, false, true},
		"beside a hot key":       {[][]snapshot.Finding{{hot, unexplained}}, true, true},
		"blindness that is over": {[][]snapshot.Finding{{{Kind: snapshot.Blind}}, nil}, false, false},
	} {
		var outcome Outcome
		for _, findings := range c.snapshots {
			outcome.update(&snapshot.Snapshot{Findings: findings})
		}
		if outcome.Hot != c.hot || outcome.Blind != c.blind {
			t.Errorf("%s: the outcome is %+v", name, outcome)
		}
	}
}

func TestRareKeysAreFoldedExceptInJSON(t *testing.T) {
	s := &snapshot.Snapshot{Settled: true, Nodes: []snapshot.Node{{Addr: addr, Ops: 30_000}}}
	for i := range 37 {
		s.Keys = append(s.Keys, snapshot.Row{Key: snapshot.NewKey(fmt.Sprint("rare:", i), 0, addr), Ops: 114, Sightings: 1})
	}
	// Rare keys must not use up --top, even where their rates seem higher.
	s.Keys = append(s.Keys, snapshot.Row{Key: snapshot.NewKey("steady", 0, addr), Ops: 100, Sightings: 9})
	printed := func(o Options) string {
		var out strings.Builder
		if err := o.print(&out, s); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	for _, text := range []string{printed(Options{Top: 5}), Note(&timeline.EventLog{}, s, nil, 5)} {
		if !strings.Contains(text, "37 more keys were seen only") || !strings.Contains(text, "steady") || strings.Contains(text, "rare:") {
			t.Error(text)
		}
	}
	if text := printed(Options{Top: 50, JSON: true}); strings.Count(text, `"rare:`) != 37 {
		t.Error(text)
	}

	s.Keys = s.Keys[:37]
	if note := Note(&timeline.EventLog{}, s, nil, 5); !strings.Contains(note, "## Keys\n\n37 keys were seen only once or twice.\n") {
		t.Error(note)
	}
}
