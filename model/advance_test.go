package model

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model/snapshot"
)

func asJSON(t *testing.T, s *snapshot.Snapshot) string {
	t.Helper()
	text, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLookingAtAnyWindowChangesNothing(t *testing.T) {
	t.Parallel()
	// One key cools as another heats up, beside a big one, so that each window has other leaders.
	facts := only("blob", stringOf(1e6, snapshot.NoExpiry))
	heavyOutput := func(p *Poll) { p.Usage.NetOut = 105e6 * clock.Tick.Seconds() }
	scenes := []scene{
		{streams: []stream{gets(20_000, "earlier", 1), gets(9000, "old:*", 60)}, facts: facts},
		{streams: []stream{gets(20_000, "later", 1), gets(9000, "new:*", 1e5), gets(100, "blob", 1)}, facts: facts, adjust: heavyOutput},
	}
	watched, unwatched := newCluster(1), newCluster(1)
	unwatched.sharingHashesWith(watched)
	view := NewView(watched.Model, snapshot.Minute)
	for _, sc := range scenes {
		for range 6 * time.Second / clock.Tick {
			got, want := last(watched.play(clock.Tick, sc)), last(unwatched.play(clock.Tick, sc))
			view.Snapshot(watched.now)
			for _, window := range []snapshot.Window{snapshot.Live, snapshot.TenSeconds, snapshot.Minute, snapshot.Whole} {
				watched.Snapshot(watched.now, window)
				watched.Snapshot(watched.now.Add(time.Minute), window)
			}
			if asJSON(t, got) != asJSON(t, want) {
				t.Fatalf("at %v the live snapshots differ:\n%.2000s\n%.2000s", got.Time, asJSON(t, got), asJSON(t, want))
			}
			if got, want := watched.Focus(testNode, watched.now), unwatched.Focus(testNode, watched.now); !reflect.DeepEqual(got, want) {
				t.Fatalf("the focus is %+v, want %+v", got, want)
			}
		}
	}
	if s := view.Snapshot(watched.now); !s.Keys[0].Hot || !s.Keys[1].Hot {
		t.Errorf("the minute does not show both keys: %s", s.Verdict)
	}
}

func TestCooledKeyIsNotProbedButKeepsItsCallersInTheLongerWindows(t *testing.T) {
	t.Parallel()
	r := newRig(1)
	r.play(5*time.Second, scene{streams: []stream{gets(100_000, "subject", 1)}})
	var probed []string
	r.play(3*time.Second, scene{})
	r.play(20*time.Second, scene{streams: []stream{gets(20_000, "rare:*", 1e6)}, facts: func(key string, _ time.Time) KeyInfo {
		r.Snapshot(r.now, snapshot.Minute)
		probed = append(probed, key)
		return stringOf(100, snapshot.NoExpiry)
	}})
	row := subject(r.Snapshot(r.now, snapshot.Minute))
	if slices.Contains(probed, "subject") || len(probed) == 0 {
		t.Errorf("of %d probes, one was of a key that only the minute shows", len(probed))
	}
	if !row.Hot || row.Type != "string" || len(row.Callers) != 1 {
		t.Errorf("the row is %+v", row)
	}
}

func TestViewHoldsItsFlagsNearTheThreshold(t *testing.T) {
	t.Parallel()
	r := newRig(2)
	view := NewView(r.Model, snapshot.TenSeconds)
	r.pass(10*time.Second, traffic{ops: 50_000, share: 0.15})
	if !subject(view.Snapshot(r.now)).Hot {
		t.Fatal("the key is not hot to begin with")
	}
	for range 12 * time.Second / clock.Tick {
		r.tick(traffic{ops: 50_000, share: 0.09})
		if !subject(view.Snapshot(r.now)).Hot {
			t.Fatal("the view dropped the flag of a key that is just under the threshold")
		}
	}
	if subject(r.Snapshot(r.now, snapshot.TenSeconds)).Hot {
		t.Error("a snapshot with no memory flags a key that is under the threshold")
	}
}

func TestCumulativeModelCountsCallersOverTheWholeTime(t *testing.T) {
	t.Parallel()
	first, second := gets(20_000, "subject", 1), gets(20_000, "subject", 1)
	second.access.Caller = []byte("batch-job")
	for cumulative, callers := range map[bool]int{false: 1, true: 2} {
		r := newRig(1)
		r.config.Cumulative = cumulative
		r.play(3*time.Second, scene{streams: []stream{first}})
		r.play(13*time.Second, scene{streams: []stream{second}})
		if got := subject(r.Snapshot(r.now, snapshot.Whole)).Callers; len(got) != callers {
			t.Errorf("with Cumulative %v, the callers are %v", cumulative, got)
		}
	}
}
