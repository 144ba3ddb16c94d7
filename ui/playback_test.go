package ui

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model/snapshot"
)

func TestHotKeyThatReplacesAnotherIsDrawnOnTheNextTick(t *testing.T) {
	r := newRig(t, "dark", shopLoads())
	// A large terminal has the longest wait between redraws.
	r.resize(200, 50)
	shown := r.playback.snapshot
	if !shown.Settled || len(shown.Findings) == 0 || shown.Findings[0].Key == nil {
		t.Fatalf("the screen should have settled on a hot key:\n%s", r.text())
	}
	// Both snapshots come one tick after the one that is shown, and both have a verdict that names another key.
	nextTick := func(findings []snapshot.Finding) {
		next := *shown
		next.Time = shown.Time.Add(clock.Tick)
		next.Verdict = strings.ReplaceAll(shown.Verdict, "product:1001", "product:2002")
		next.Findings = findings
		r.Update(tickMsg{snapshot: &next, events: r.feed.EventLog()})
	}

	nextTick(shown.Findings)
	r.want("HOT  product:1001", "no product:2002")

	findings := slices.Clone(shown.Findings)
	key := *findings[0].Key
	key.Text = "product:2002"
	key.Raw = "product:2002"
	findings[0].Key = &key
	nextTick(findings)
	r.want("HOT  product:2002")
}

func TestChangedFindingsWakeTheScreenAndKeepItsTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "dark", shopLoads())
		early := make(chan struct{}, 1)
		r.playback.early = early
		began := time.Now()
		wait := r.playback.awaitSnapshot(began.Add(clock.Tick))

		r.model.AddFault(addrOf(0), snapshot.Down, "it refused the connection")
		r.clock = r.clock.Add(clock.Tick)
		early <- struct{}{}
		_, wait = r.Update(wait())
		r.want("DOWN xxx")
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the change was drawn after %s", waited)
		}
		r.run(wait)
		if waited := time.Since(began); waited != clock.Tick {
			t.Errorf("the tick came after %s", waited)
		}
	})
}
