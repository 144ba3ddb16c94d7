//go:build clients

package e2e

import (
	"cmp"
	"os"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testload"
	"github.com/keyheat/keyheat/internal/testkit/workload"
)

// This test needs redis-py for the interpreter that PYTHON names, ioredis on NODE_PATH, and phpredis. .ci/run installs them.
func TestSerialWorkloadsThroughClientLibraries(t *testing.T) {
	for library, commandLine := range map[string][]string{
		"redis-py": {cmp.Or(os.Getenv("PYTHON"), "python3"), "testdata/stream.py"},
		"ioredis":  {"node", "testdata/stream.js"},
		"phpredis": {"php", "testdata/stream.php"},
	} {
		for _, w := range workload.Table {
			if !testload.IsUnpipelined(w) {
				continue
			}
			t.Run(library+"/"+w.Name, func(t *testing.T) {
				s := startServerFor(t, w)
				wantRightVerdict(t, s, w, testload.StartScripts(t, s.Port, w, commandLine...))
			})
		}
	}
}
