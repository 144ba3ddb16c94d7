package ui

import (
	"slices"
	"strings"
	"testing"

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
		r.Update(tickMsg{&next, r.feed.EventLog()})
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
