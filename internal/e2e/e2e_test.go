// Package e2e tests the keyheat program against real servers.
//
// A test whose name begins with TestSerial checks an estimate against a tight bound, which holds only if
// its load is steady. It must not call t.Parallel, and .ci/run runs it while nothing else is running.
package e2e

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

func TestMain(m *testing.M) { testtool.Main(m, buildFlags...) }

// hotRate is well over the lowest rate that makes a key hot, and light enough to
// share two cores with other tests.
const hotRate = 3000

var (
	cmd = testserver.Cmd
	row = testtool.Row
)

// hammer reads a key at hotRate, and returns once the reads have begun. It first creates the key, if the server allows that.
func hammer(s *testserver.Server, key string) *testserver.Load {
	if ctx := context.Background(); s.Admin.Exists(ctx, key).Val() == 0 {
		s.Admin.Set(ctx, key, "value", 0)
	}
	load := s.Drive(hotRate, cmd("GET", key))
	load.AwaitStart()
	return load
}

// connect returns a client for load that needs another user, address or database than the default.
func connect(t *target.Target, db int) *redis.Client {
	options := t.ClientOptions(t.Addr, t.Login)
	options.DB = db
	return redis.NewClient(options)
}

func isHot(name string) func(*snapshot.Snapshot) bool {
	return func(s *snapshot.Snapshot) bool { r := row(s, name); return r != nil && r.Hot }
}

func isHotOn(name, addr string) func(*snapshot.Snapshot) bool {
	return func(s *snapshot.Snapshot) bool {
		return slices.ContainsFunc(s.Keys, func(r snapshot.Row) bool { return r.Text == name && r.Node == addr && r.Hot })
	}
}

func hasRows(names ...string) func(*snapshot.Snapshot) bool {
	return func(s *snapshot.Snapshot) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return row(s, name) == nil })
	}
}

func inState(addr string, state snapshot.State) func(*snapshot.Snapshot) bool {
	return func(s *snapshot.Snapshot) bool { n := s.Node(addr); return n != nil && n.State == state }
}

func allUp(count int) func(*snapshot.Snapshot) bool {
	return func(s *snapshot.Snapshot) bool {
		return len(s.Nodes) == count && !slices.ContainsFunc(s.Nodes, func(n snapshot.Node) bool { return !n.Up || !n.Ops.Known() })
	}
}

func isBlind(s *snapshot.Snapshot) bool { return s.Settled && s.Has(snapshot.Blind) }

func names(s *snapshot.Snapshot) (raw []string) {
	for _, r := range s.Keys {
		raw = append(raw, string(r.Raw))
	}
	slices.Sort(raw)
	return raw
}

// degradationsNaming counts the degradations whose effect or fix contains the text.
func degradationsNaming(s *snapshot.Snapshot, text string) (count int) {
	for _, d := range s.Degradations {
		if strings.Contains(d.Effect, text) || strings.Contains(d.Fix, text) {
			count++
		}
	}
	return count
}

func wantNear(t *testing.T, what string, got snapshot.Number, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)/want-1) <= tolerance) {
		t.Errorf("%s is %v, want %v within %v%%", what, got, want, tolerance*100)
	}
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// slotKeys holds a key for each primary of a three-primary test cluster.
var slotKeys = [3]string{"b", "c", "a"}

// skipIfShort marks a long test that need not run on every version of the server.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short is set")
	}
}

// run returns all that keyheat printed, and checks its exit status.
func run(t *testing.T, status int, args ...string) string {
	t.Helper()
	result := testtool.Run(t, testtool.Command(t, args...))
	if result.Status != status {
		t.Fatalf("keyheat %q: want status %d, got %+v", args, status, result)
	}
	return result.Stdout + result.Stderr
}

// shortTempDir is for sockets, whose paths may have only about 100 bytes.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "kh") //nolint:usetesting // its path is too long
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}
