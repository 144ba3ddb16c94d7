package cli

import (
	"strings"
	"testing"
	"time"
)

func FuzzSettings(f *testing.F) {
	f.Add("budget = 1\n[alerts]\nhold = \"10s\"\n[colors]\nheat = [\"#8be9fd\", 9]\n" +
		"[targets.a]\naddress = \"h:1\"\nthresholds.hot-ops = 5_000\n")
	f.Add("targets = {a = {map = [], sources = [\"sample\"]}}\n[[x]]\n")
	f.Add("alerts.webhook = []\ncolors.base = []\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := configOf(t, text, 0o600); err != nil && !strings.Contains(err.Error(), "config.toml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func FuzzEventTime(f *testing.F) {
	for _, seed := range []string{"now", "18:00", "2026-11-27T18:00:00Z", "1.5d", "NaNd", "-1e18s", "18"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		base := time.Unix(1_800_000_000, 0)
		if at, err := parseEventTime(text, base); err == nil && at.Before(base.Add(-time.Minute)) && !strings.Contains(text, "-") {
			t.Errorf("%q is in the past: %v", text, at)
		}
	})
}
