package e2e

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

// reportBeside runs a two-second report. It also returns the rate, in rounds a second, that the load achieved meanwhile.
func reportBeside(t *testing.T, load *testserver.Load, args ...string) (*snapshot.Snapshot, float64) {
	t.Helper()
	before, began := load.Rounds(), time.Now()
	snap := testtool.Report(t, append(args, "--duration", "2s")...)
	return snap, float64(load.Rounds()-before) / time.Since(began).Seconds()
}

func TestHotKeyIsDescribed(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET product:1 %s EX 600", strings.Repeat("v", 612))
	s.Do("HSET cart a 1 b 2")
	get := cmd("GET", "product:1")
	load := s.Drive(1000, get, get, get, cmd("HINCRBY", "cart", "a", 1), cmd("get", "absent"))
	snap, rounds := reportBeside(t, load, s.Addr)

	top, cart, absent := &snap.Keys[0], row(snap, "cart"), row(snap, "absent")
	if top.Text != "product:1" || !top.Hot || top.Source != snapshot.Sample || top.Node != s.Addr || len(snap.Keys) != 3 {
		t.Fatalf("rows are %+v", snap.Keys)
	}
	wantNear(t, "the node's rate", snap.Nodes[0].Ops, 5*rounds, 0.15)
	wantNear(t, "the rate", top.Ops, 3*rounds, 0.15)
	wantNear(t, "the share", top.Share, 0.6, 0.05)
	wantNear(t, "the TTL", top.TTLMs, 595_000, 0.05)
	wantNear(t, "the bandwidth", top.Bandwidth, 3*rounds*624, 0.2)
	wantNear(t, "the hit rate", snap.Nodes[0].HitRate, 0.75, 0.02)
	if top.OpsLow >= top.Ops || top.OpsHigh <= top.Ops || top.Type != "string" || top.Size != 612 || top.WriteFraction != 0 {
		t.Errorf("the hot key is %+v", top)
	}
	if top.Commands[0].Name != "GET" || top.Callers[0] != (snapshot.NamedShare{Name: "127.0.0.1", Share: 1}) || top.DistinctClients != 1 {
		t.Errorf("commands %v, callers %v, clients %v", top.Commands, top.Callers, top.DistinctClients)
	}
	if cart.Type != "hash" || cart.Length != 2 || cart.TTLMs != snapshot.NoExpiry || cart.WriteFraction != 1 {
		t.Errorf("the hash is %+v", cart)
	}
	if !absent.Missing() || absent.Size.Known() {
		t.Errorf("the missing key is %+v", absent)
	}
	if f := snap.Findings[0]; f.Kind != snapshot.ReadHot || f.Severity != snapshot.Notice || f.Raw != "product:1" {
		t.Errorf("the finding is %+v", f)
	}
}

func TestKeyNamesAreBytes(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	keys := []string{
		"a b", `q"\`, `] "x`, "", "\x92", `\x92`, "\x1b[2J", "two\nlines",
		"\u202eevil", "商品:1", "a\x00b", "\r\a\b\t", strings.Repeat("long", 2000),
	}
	var commands [][]any
	for _, key := range keys {
		commands = append(commands, cmd("GET", key))
	}
	s.Drive(100, commands...)

	snap := testtool.Follow(t, s.Addr).Until("all are seen", hasRows(keys...))
	if !slices.Equal(names(snap), slices.Sorted(slices.Values(keys))) {
		t.Errorf("the rows are %q", names(snap))
	}
	for raw, shown := range map[string]string{"\x92": `\x92`, `\x92`: `\\x92`, "\x1b[2J": `\x1b[2J`, "商品:1": "商品:1"} {
		if got := row(snap, raw).Text; got != shown {
			t.Errorf("%q is shown as %s, want %s", raw, got, shown)
		}
	}
	text := testtool.Run(t, testtool.Command(t, "report", s.Addr, "--duration", "2s")).Stdout
	if strings.ContainsAny(text, "\x1b\u202e\x00\r\a") || !strings.Contains(text, `two\nlines`) {
		t.Errorf("the text report is %q", text)
	}
}

func TestLargeValueIsCountedAndCharged(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Drive(50, cmd("MSET", "blob", strings.Repeat("\xff", 100_000), "after", "secret-value"))
	keyheat := testtool.Follow(t, s.Addr)
	snap := keyheat.Until("both keys are seen", hasRows("blob", "after"))
	if len(snap.Keys) != 2 || row(snap, "blob").WriteFraction != 1 {
		t.Errorf("the rows are %q", names(snap))
	}
	// One such line takes a server several milliseconds; polls alone cost a fifth of this.
	keyheat.Until("it is charged", func(s *snapshot.Snapshot) bool { return s.Cost > 0.004 })
	if line := keyheat.Line(); strings.Contains(line, "secret-value") || strings.Contains(line, `xff`) {
		t.Errorf("a value is in the report: %s", line)
	}
}

func TestSamplingHoldsOffWhileRequestsAreHuge(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	huge := s.Drive(10, cmd("SET", "huge", strings.Repeat("v", 1_000_000)))
	keyheat := testtool.Follow(t, s.Addr, "--sources", "sample")
	snap := keyheat.Until("it holds off", func(s *snapshot.Snapshot) bool { return strings.Contains(s.Verdict, "could stall") })
	if advice := fmt.Sprint(snap.Findings[0].Advice); !strings.Contains(advice, "--budget") || strings.Contains(advice, "doctor") {
		t.Errorf("the advice is %s", advice)
	}
	bursts := s.Info().Calls["monitor"]
	for range 8 {
		keyheat.Next()
	}
	if more := s.Info().Calls["monitor"] - bursts; more > 0 {
		t.Errorf("%d more bursts were taken", more)
	}
	huge.Stop()
	keyheat.Until("it no longer holds off", func(s *snapshot.Snapshot) bool { return slices.Contains(s.Sources, snapshot.Sample) })
}

func TestClientsOfEveryKindAreCounted(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(shortTempDir(t), "a b.sock")
	s := testserver.Start(t, "bind 127.0.0.1 ::1", fmt.Sprintf("unixsocket %q", socket))
	ipv6 := fmt.Sprintf("[::1]:%d", s.Port)
	testserver.Drive(t, connect(&target.Target{Addr: ipv6}, 0), 500, cmd("GET", "by-ipv6"))
	testserver.Drive(t, connect(&target.Target{Addr: socket}, 0), 500, cmd("GET", "by-socket"))

	// keyheat connects in those two ways as well.
	for _, args := range [][]string{{ipv6}, {"-h", "::1", "-p", fmt.Sprint(s.Port)}, {"-s", socket}} {
		keyheat := testtool.Follow(t, args...)
		snap := keyheat.Until("both have callers", func(s *snapshot.Snapshot) bool {
			return hasRows("by-ipv6", "by-socket")(s) && len(s.Keys[0].Callers) > 0 && len(s.Keys[1].Callers) > 0
		})
		if a, b := row(snap, "by-ipv6").Callers[0].Name, row(snap, "by-socket").Callers[0].Name; a != "::1" || b != "unix:"+socket {
			t.Errorf("the callers are %s and %s", a, b)
		}
		keyheat.Stop()
	}
}

func TestScriptCountsAsItsCalls(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	load := s.Drive(600,
		cmd("EVAL", "return redis.call('GET', KEYS[1])", 2, "once", "declared-only"),
		cmd("EVAL", "for i = 1, 4 do redis.call('INCR', 'undeclared') end return 1", 0))
	snap, rounds := reportBeside(t, load, s.Addr)
	if !slices.Equal(names(snap), []string{"once", "undeclared"}) {
		t.Fatalf("the rows are %q", names(snap))
	}
	once := row(snap, "once")
	wantNear(t, "one call's rate", once.Ops, rounds, 0.15)
	wantNear(t, "four calls' share", row(snap, "undeclared").Share, 0.8, 0.03)
	if once.ScriptFraction != 1 || once.Callers[0].Name != "127.0.0.1" {
		t.Errorf("the row is %+v", once)
	}
}

func TestKeysComeFromTheServersSpecs(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t, "rename-command HGETALL h2")
	s.Drive(200, cmd("MGET", "a", "b", "a"), cmd("XREAD", "COUNT", 1, "STREAMS", "s", 0), cmd("ZUNIONSTORE", "d", 2, "x", "y"),
		cmd("PUBLISH", "ch", "m"), cmd("get", "lower"), cmd("h2", "renamed"), cmd("MULTI"), cmd("INCR", "queued"), cmd("EXEC"))
	want := []string{"a", "b", "d", "lower", "queued", "renamed", "s", "x", "y"}
	snap := testtool.Follow(t, s.Addr).Until("all are seen", hasRows(want...))
	if !slices.Equal(names(snap), want) {
		t.Errorf("the rows are %q", names(snap))
	}
	if row(snap, "a").Ops != row(snap, "b").Ops {
		t.Error("a key named twice in one command counts twice")
	}
	if row(snap, "d").WriteFraction != 1 || row(snap, "x").WriteFraction != 0 {
		t.Error("ZUNIONSTORE writes its destination and reads its sources")
	}
}

func TestModuleCommandsAreCounted(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	if !strings.Contains(s.Do("MODULE LIST"), "vectorset") {
		t.Skip("only Redis 8 comes with a module")
	}
	s.Drive(hotRate, cmd("vcard", "vectors"))
	testtool.Follow(t, s.Addr).Until("the key is hot", isHot("vectors"))
}

func TestDatabasesAreKeptApart(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET same text")
	third := connect(&target.Target{Addr: s.Addr}, 3)
	third.SAdd(t.Context(), "same", "member")
	s.Drive(500, cmd("EXISTS", "same"))
	testserver.Drive(t, third, 500, cmd("EXISTS", "same"))

	first := testtool.Follow(t, s.Addr)
	snap := first.Until("both are probed", func(s *snapshot.Snapshot) bool {
		return len(s.Keys) == 2 && s.Keys[0].Type != "" && s.Keys[1].Type != ""
	})
	for _, r := range snap.Keys {
		if want := map[int]snapshot.OptionalString{0: "string", 3: "set"}[r.DB]; r.Type != want {
			t.Errorf("in database %d the type is %s, want %s", r.DB, r.Type, want)
		}
	}
	// The first keyheat reads the rule hashes, which the second would count as traffic.
	first.Stop()
	if only := testtool.Follow(t, s.Addr, "-n", "3").Until("it is seen", hasRows("same")); len(only.Keys) != 1 || only.Keys[0].DB != 3 {
		t.Errorf("with -n 3 the rows are %+v", only.Keys)
	}
}

func TestReplicasShowReadsButNotReplicatedWrites(t *testing.T) {
	t.Parallel()
	primary := testserver.Start(t)
	read, other := primary.StartReplica(), primary.StartReplica("replica-read-only no")
	writes := primary.Drive(2000, cmd("INCR", "counter"))
	hammer(read, "via-replica")
	snap, rounds := reportBeside(t, writes, primary.Addr)

	if !slices.Equal(names(snap), []string{"counter", "via-replica"}) || snap.Topology != "replication" {
		t.Fatalf("the rows of the %s are %q", snap.Topology, names(snap))
	}
	if !isHotOn("counter", primary.Addr)(snap) || !isHotOn("via-replica", read.Addr)(snap) {
		t.Errorf("the rows are %+v", snap.Keys)
	}
	wantNear(t, "the counter's rate", row(snap, "counter").Ops, rounds, 0.15)
	wantNear(t, "the read key's share", row(snap, "via-replica").Share, 1, 0.02)
	replication := snap.Node(read.Addr).Replication
	wantNear(t, "the replicated writes", replication.Ops, rounds, 0.15)
	if string(replication.Primary) != primary.Addr || !replication.LinkUp || snap.Node(other.Addr).Role != snapshot.Replica {
		t.Errorf("replication is %+v", replication)
	}
}

func TestEvenLoadHasNoHotKey(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := testserver.Start(t)
	var commands [][]any
	for id := range 40 {
		commands = append(commands, cmd("GET", fmt.Sprint("key:", id)))
	}
	s.Drive(250, commands...)
	keyheat := testtool.Follow(t, s.Addr)
	snap := keyheat.Until("the verdict is in", func(s *snapshot.Snapshot) bool {
		return s.Settled && len(s.Keys) > 0 && len(s.Findings) == 0
	})
	wantContains(t, snap.Verdict, "No hot key")
	for range 8 {
		if snap := keyheat.Next(); snap.Has(snapshot.ReadHot) {
			t.Fatal(snap.Verdict)
		}
	}
}

// Some proxies accept MONITOR and mirror nothing. None runs here, so a stand-in
// swaps the command for one with the same reply.
func TestEmptyMonitorIsBlindness(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	hammer(s, "unseen")
	addr := s.Proxy(func(request []byte) ([]byte, bool) {
		return bytes.ReplaceAll(request, []byte("MONITOR"), []byte("UNWATCH")), false
	})
	result := testtool.Run(t, testtool.Command(t, "report", addr, "--duration", "2s", "--fail-on-hot", "--sources", "sample"))
	if result.Status != 4 || strings.Contains(result.Stdout, "No hot key") {
		t.Errorf("the result is %+v", result)
	}
	wantContains(t, result.Stdout, "Cannot see the traffic")
	if hasHotkeys(s) {
		testtool.Follow(t, addr).Until("HOTKEYS stands in", func(s *snapshot.Snapshot) bool {
			return isHotBy("unseen", snapshot.Hotkeys)(s) && !s.Has(snapshot.Blind)
		})
	}
}

func TestOwnTrafficIsLeftOut(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET brief 1")
	load := hammer(s, "brief")
	keyheat := testtool.Follow(t, s.Addr)
	keyheat.Until("it is hot and probed", func(s *snapshot.Snapshot) bool { return isHot("brief")(s) && s.Keys[0].Size.Known() })
	load.Stop()
	// Bursts go on for some seconds after the load, and probes must not keep the key alive.
	snap := keyheat.Until("the node is idle", func(s *snapshot.Snapshot) bool { return s.Nodes[0].Ops == 0 && !s.Has(snapshot.ReadHot) })
	if n := snap.Nodes[0]; len(snap.Keys) > 0 || n.HitRate.Known() || n.NetOut > 8000 {
		t.Errorf("rows %q on %+v", names(snap), n)
	}
}
