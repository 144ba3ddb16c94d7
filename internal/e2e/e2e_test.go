// Package e2e tests the keyheat program against real servers.
//
// A test whose name begins with TestSerial checks an estimate against a tight bound, which holds only if
// its load is steady. It must not call t.Parallel, and .ci/run runs it while nothing else is running.
package e2e

import (
	"context"
	"math"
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

// hotRate is well over the least that makes a key hot, and light enough to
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

// connect is for load that does not come as the default user, or by the usual address.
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

func limitsNaming(s *snapshot.Snapshot, text string) (count int) {
	for _, limit := range s.Degradations {
		if strings.Contains(limit.Effect, text) || strings.Contains(limit.Fix, text) {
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

// skipIfShort is for a long test that need not run on every version of the server.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short is set")
	}
}
