package leaderboard

import (
	"encoding/json"
	"testing"

	"github.com/keyheat/keyheat/model/snapshot"
)

const addr = "10.0.0.1:6379"

func TestWhichRowsAreFolded(t *testing.T) {
	type row = snapshot.Row
	other := snapshot.NewKey("other", 0, addr)
	for name, c := range map[string]struct {
		change func(*snapshot.Snapshot, *row)
		folded int
	}{
		"seen twice":          {func(*snapshot.Snapshot, *row) {}, 1},
		"seen three times":    {func(_ *snapshot.Snapshot, r *row) { r.Sightings = 3 }, 0},
		"counted":             {func(_ *snapshot.Snapshot, r *row) { r.Sightings = snapshot.Unknown() }, 0},
		"a copy":              {func(_ *snapshot.Snapshot, r *row) { r.CopyOf = &other }, 0},
		"it filled its burst": {func(_ *snapshot.Snapshot, r *row) { r.Ops, r.Share = 20_000, 0.66 }, 0},
		"many bytes":          {func(_ *snapshot.Snapshot, r *row) { r.Bandwidth = 20e6 }, 0},
		"few of the bytes":    {func(_ *snapshot.Snapshot, r *row) { r.Bandwidth = 2e6 }, 1},
		"much CPU":            {func(_ *snapshot.Snapshot, r *row) { r.CPU = 0.3 }, 0},
		"in the slow log":     {func(_ *snapshot.Snapshot, r *row) { r.Log = []snapshot.LogSummary{{}} }, 0},
		"a nearly idle node":  {func(s *snapshot.Snapshot, _ *row) { s.Nodes[0].Ops = 30 }, 0},
		"with a finding":      {func(s *snapshot.Snapshot, r *row) { s.Findings = []snapshot.Finding{{Key: &r.Key}} }, 0},
		"the likely cause of unexplained bytes": {func(s *snapshot.Snapshot, r *row) {
			s.Findings = []snapshot.Finding{{Kind: snapshot.Unexplained}}
			s.Nodes[0].Signals.Unexplained.BytesSuspect = r
		}, 0},
		"with a rule": {func(s *snapshot.Snapshot, r *row) {
			s.Rules = []snapshot.RuleStatus{{ActiveRule: snapshot.ActiveRule{Key: r.Key, KeyCount: 1}}}
		}, 0},
		"with a copy": {func(s *snapshot.Snapshot, r *row) { s.Keys = append(s.Keys, row{Key: other, CopyOf: &r.Key}) }, 0},
		"from an older recording": {func(_ *snapshot.Snapshot, r *row) {
			if err := json.Unmarshal([]byte(`{"key": "k", "ops_per_sec": 114}`), r); err != nil {
				t.Fatal(err)
			}
		}, 0},
	} {
		s := &snapshot.Snapshot{
			Nodes: []snapshot.Node{{Addr: addr, Ops: 30_000, NetIn: 1e6, NetOut: 40e6, CPU: 0.5}},
			Keys:  []row{{Key: snapshot.NewKey("k", 0, addr), Ops: 114, Share: 0.004, Sightings: 2, Bandwidth: 1e4, CPU: 0.001}},
		}
		c.change(s, &s.Keys[0])
		before := len(s.Keys)
		listed, folded := Fold(s)
		if folded != c.folded || len(listed.Keys) != before-folded || s.Keys[0].Text != "k" {
			t.Errorf("%s: %d folded and %d listed, want %d folded", name, folded, len(listed.Keys), c.folded)
		}
	}
}

func TestFoldedText(t *testing.T) {
	for want, got := range map[string]string{
		"37 more keys were seen only once or twice.": FoldedText(37, 2),
		"1 more key was seen only once or twice.":    FoldedText(1, 2),
		"5 keys were seen only once or twice.":       FoldedText(5, 0),
	} {
		if got != want {
			t.Errorf("it is %q, want %q", got, want)
		}
	}
}
