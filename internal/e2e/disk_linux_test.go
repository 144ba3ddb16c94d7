package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/keyheat/keyheat/internal/output/recording"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// limitFiles stands in for a full disk, which only root could make.
// A write past the limit is cut short and fails in the same way.
func limitFiles(t *testing.T, process *os.Process, bytes uint64) {
	t.Helper()
	if err := unix.Prlimit(process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil); err != nil {
		t.Fatal(err)
	}
}

func TestFullDiskRefusesAChangeAndLeavesAGapInTheRecordingUntilItIsCleared(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s, path := testserver.Start(t), filepath.Join(t.TempDir(), "recording")
	hammer(s, "hot")
	s.Do("EXPIRE hot 100")
	terminal := testtool.StartTerminal(t, 100, 30, testtool.Command(t, s.Addr, "--record", path))
	terminal.Await("HOT  hot is")
	extend := func(outcome string) {
		terminal.Type("t")
		confirmPlan(terminal, outcome)
	}

	limitFiles(t, terminal.Process, 50)
	terminal.Await("The recording is held up: file too large")
	extend("esc back")
	if ttlOf(s, "hot") > 100 || !strings.Contains(terminal.Screen(), "journal") || !strings.Contains(terminal.Screen(), "large") {
		t.Fatalf("the TTL is %d, and the screen:\n%s", ttlOf(s, "hot"), terminal.Screen())
	}
	terminal.Type("\r")
	terminal.Await("q quit")

	limitFiles(t, terminal.Process, unix.RLIM_INFINITY)
	terminal.Await("The recording goes on")
	extend("u undo")
	terminal.Type("q")
	if terminal.End() != 1 || ttlOf(s, "hot") <= 100 {
		t.Errorf("the TTL is %d, and the screen:\n%s", ttlOf(s, "hot"), terminal.Screen())
	}
	wantContains(t, terminal.Screen(), "has a gap")
	run(t, 0, "undo", s.Addr, "--yes", "--force")
	file, err := recording.Open(path)
	if err != nil || len(file.Warnings) > 0 || len(file.Times()) < 2 {
		t.Fatalf("the recording gives %v, %+v", err, file)
	}
	_ = file.Close()
}
