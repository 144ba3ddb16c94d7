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

func TestFollowPrintsAChangedVerdictAtOnce(t *testing.T) {
	// The ticks' snapshots are taken 35 ms after each quarter of a second. The node is down until an early poll at 1,400 ms.
	for format, want := range map[string][]time.Duration{
		"text": {285, 1285, 1400},
		"json": {285, 535, 785, 1035, 1285, 1400, 1535, 1785, 2035},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := model.New(model.Config{Target: addr, Thresholds: diagnosis.DefaultThresholds(), Budget: 0.01, Start: time.Now()})
			m.SetMembers("standalone", []model.Member{{Addr: addr, Role: snapshot.Primary}}, nil, time.Now())
			m.AddFault(addr, snapshot.Down, "it refused the connection")
			feed := live.New(m, timeline.Alerts{})
			go feed.Run(t.Context())
			time.AfterFunc(1400*time.Millisecond, func() {
				m.AddPoll(addr, model.Poll{
					Time: time.Now(), Interval: clock.Tick, Early: true, Sources: []snapshot.Source{snapshot.Sample},
					Usage: model.Usage{Seconds: clock.Tick.Seconds()},
				})
			})
			out := &timedWriter{start: time.Now()}
			_, err := Run(t.Context(), feed, out, Options{Follow: true, JSON: format == "json", Duration: 2 * time.Second, Top: 20})
			for i := range want {
				want[i] *= time.Millisecond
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
