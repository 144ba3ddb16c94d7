package testtool

import (
	"encoding/json"
	"os/exec"
	"slices"
	"testing"

	"github.com/keyheat/keyheat/model/snapshot"
)

// ReportOf runs a command that prints one JSON report, and returns its exit status too.
func ReportOf(t testing.TB, cmd *exec.Cmd) (*snapshot.Snapshot, int) {
	t.Helper()
	result := Run(t, cmd)
	return ParseReport(t, result), result.Status
}

// ParseReport returns the JSON report that a command has printed.
func ParseReport(t testing.TB, result Result) *snapshot.Snapshot {
	t.Helper()
	var snap snapshot.Snapshot
	if err := json.Unmarshal([]byte(result.Stdout), &snap); err != nil {
		t.Fatalf("%v, in %+v", err, result)
	}
	return &snap
}

// NamesKey reports whether one of the findings is about the key.
func NamesKey(s *snapshot.Snapshot, name string) bool {
	return slices.ContainsFunc(s.Findings, func(f snapshot.Finding) bool { return f.Key != nil && string(f.Raw) == name })
}
