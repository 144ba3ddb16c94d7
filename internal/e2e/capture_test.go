package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/client"
	"github.com/keyheat/keyheat/internal/testkit/testinput"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

func TestSampleCaptureAndTapTogetherGiveTheRatesOfEachAlone(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	testserver.NeedCapture(t)
	s := testserver.Start(t)
	s.Do("MSET hot 1 warm 1")
	rdb := s.Client()
	heat, err := client.Attach(rdb, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer heat.Close()
	testserver.Drive(t, rdb, 1000, cmd("GET", "hot"), cmd("GET", "hot"), cmd("GET", "hot"), cmd("INCR", "warm"))

	// They watch at the same time, and so see the same load.
	reports := map[string]*testtool.Process{}
	for _, sources := range []string{"sample", "capture", "tap", "sample,capture,tap"} {
		args := []string{"report", "--json", "--duration", "4s", s.Addr, "--sources", sources}
		if strings.Contains(sources, "tap") {
			args = append(args, "--tap", "pubsub")
		}
		reports[sources] = testtool.Start(t, testtool.Command(t, args...))
	}
	all := reports["sample,capture,tap"].Next()
	for _, source := range []snapshot.Source{snapshot.Sample, snapshot.Capture, snapshot.TapSource} {
		alone := reports[string(source)].Next()
		for _, key := range []string{"hot", "warm"} {
			// Their windows differ a little, and a busy machine holds the load up now and then.
			a, b := row(alone, key), row(all, key)
			t.Logf("%s: %.0f (%.0f to %.0f) by %s alone, and %.0f by all", key, a.Ops, a.OpsLow, a.OpsHigh, source, b.Ops)
			if a.Source != source || b.OpsHigh < 0.85*a.OpsLow || b.OpsLow > 1.15*a.OpsHigh || !b.LatencyMs.Known() || !b.TapOps.Known() {
				t.Errorf("%s is %+v by %s alone, and %+v by all", key, a, source, b)
			}
		}
	}
}

func TestLiveCaptureFollowsAClusterAndNeedsNoMonitor(t *testing.T) {
	t.Parallel()
	testserver.NeedCapture(t)
	servers := testserver.StartCluster(t, 3, 1, "bind 127.0.0.1 ::1")
	hammer(servers[1], "c")
	overIPv6 := redis.NewClient(&redis.Options{Addr: fmt.Sprintf("[::1]:%d", servers[0].Port), ClientName: "six"})
	testserver.Drive(t, overIPv6, hotRate, cmd("INCR", "b"))
	keyheat := testtool.Follow(t, fmt.Sprint("localhost:", servers[0].Port), "--interface", "lo")
	s := keyheat.Until("both are hot, and their callers known", func(s *snapshot.Snapshot) bool {
		return isHotOn("c", servers[1].Addr)(s) && isHot("b")(s) &&
			len(row(s, "b").Callers) > 0 && row(s, "c").Type == "string" && !s.Has(snapshot.Blind)
	})
	b := row(s, "b")
	if len(s.Keys) != 2 || b.Source != snapshot.Capture || !strings.HasSuffix(b.Callers[0].Name, "::1") || len(b.Commands) != 1 {
		t.Errorf("the keys are %+v", s.Keys)
	}
	for _, server := range servers {
		if server.Info().Calls["monitor"] > 0 {
			t.Error("MONITOR was sent")
		}
	}
}

// keyheat connects to each node that it discovers at the moment when the capture begins to follow that node.
func TestCaptureCountsNoneOfKeyheatsOwnCommands(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	testserver.NeedCapture(t)
	servers := testserver.StartCluster(t, 3, 0)
	for i, server := range servers {
		hammer(server, slotKeys[i])
	}
	s := testtool.Report(t, servers[0].Addr, "--interface", "lo", "--duration", "2s")
	for _, key := range slotKeys {
		if r := row(s, key); len(s.Keys) != len(slotKeys) || r.Type != "string" || len(r.Commands) != 1 {
			t.Errorf("among %d keys is %+v", len(s.Keys), r)
		}
	}
}

func TestCaptureSaysWhatItCannotSee(t *testing.T) {
	t.Parallel()
	testserver.NeedCapture(t)
	socket := filepath.Join(t.TempDir(), "s")
	s := testserver.Start(t, fmt.Sprintf("unixsocket %q", socket))
	// A whole report counts the HELLO and INFO of keyheat's discovery connection. At this rate they are
	// about 0.2% of the commands, well clear of the 0.05% below which a share is printed as "<0.1%".
	testserver.Drive(t, redis.NewClient(&redis.Options{Network: "unix", Addr: socket}), 1000, cmd("GET", "hot"))
	wantContains(t, run(t, 4, "report", s.Addr, "--interface", "lo", "--duration", "1s", "--fail-on-hot"), "lo shows only 0")
	testtool.Follow(t, s.Addr, "--interface", "lo").Until("the live window has no captured command", func(s *snapshot.Snapshot) bool {
		return strings.Contains(s.Nodes[0].Blind, "lo shows only 0% of its commands")
	})
	wantContains(t, run(t, 1, "report", s.Addr, "--interface", "lo", "--tls"), "TLS", "--sources sample")
	wantContains(t, run(t, 1, "report", socket, "--sources", "capture"), "no packets")
	wantContains(t, run(t, 1, "report", s.Addr, "--interface", "nosuch"), "choose from any, lo")

	keyheat := testtool.Command(t, "report", s.Addr, "--interface", "lo")
	unprivileged := testserver.Program(t, "setpriv",
		append([]string{"--bounding-set", "-net_raw", "--inh-caps", "-net_raw"}, keyheat.Args...)...)
	unprivileged.Env = keyheat.Env
	result := testtool.Run(t, unprivileged)
	wantContains(t, fmt.Sprint(result.Status, result.Stderr),
		"1keyheat: a capture needs root or CAP_NET_RAW", fmt.Sprintf("port %d | keyheat --pcap -", s.Port))
}

func TestTcpdumpsFilesAndStreamsNeedNoServer(t *testing.T) {
	t.Parallel()
	s, dir := testserver.Start(t), t.TempDir()
	s.Do("SET hot value")
	var files []string
	for i, flags := range []string{"-i lo", "-i any -y LINUX_SLL", "-i any -y LINUX_SLL2 --nano"} {
		file, err := os.Create(filepath.Join(dir, fmt.Sprint(i, ".pcap")))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		testserver.Tcpdump(t, file, flags+" --immediate-mode -s 2000", s.Addr)
		files = append(files, file.Name())
	}
	for range 200 {
		s.Do("GET hot")
	}
	s.Do("STRLEN the-end")
	for _, path := range files {
		testserver.Eventually(t, "tcpdump has written it", func() bool {
			text, _ := os.ReadFile(path)
			return strings.Contains(string(text), "the-end")
		})
		saved := testtool.Report(t, "--pcap", path)
		r := row(saved, "hot")
		if testinput.Counts(saved) != "hot=200 the-end=1" || r.Node != s.Addr || r.BytesOut != 200*11 || !saved.Input.Ended {
			t.Errorf("%s gave %+v", path, saved.Keys)
		}
	}
	wantContains(t, run(t, 0, "report", "--pcap", files[0], "-p", fmt.Sprint(s.Port)), "gave 201 commands")
	wantContains(t, run(t, 1, "report", "--pcap", files[0], testserver.ClosedPort(t)), "leave the address out")
	whole, _ := os.ReadFile(files[0])
	cut := testtool.Command(t, "report", "--pcap", "-")
	cut.Stdin = strings.NewReader(string(whole[:len(whole)/2|1]))
	result := testtool.Run(t, cut)
	wantContains(t, fmt.Sprint(result), "{0 ", " hot\n", "keyheat: stdin: it is cut short")

	from, to, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer from.Close()
	tcpdump, screen := testserver.Tcpdump(t, to, "-i lo", s.Addr), testtool.Command(t, "--pcap", "-")
	_ = to.Close()
	hammer(s, "hot")
	screen.Stdin = from
	terminal := testtool.StartTerminal(t, 100, 30, screen)
	wantContains(t, terminal.Await("HOT  hot is"), "OFFLINE", "capture")
	terminal.Type("c")
	terminal.Await("No server is being watched")
	_ = tcpdump.Process.Signal(syscall.SIGTERM)
	terminal.Await(" END ")
	terminal.Type("q")
	if terminal.End() != 0 {
		t.Error("it failed")
	}
}

func TestKeysOfEqualRateAreRankedByName(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i, key := range "fcahdgbe" {
		fmt.Fprintf(&text, "%d.%06d [0 10.0.0.7:1] \"GET\" \"%c\"\n", testinput.Start.Unix(), 100_000*i, key)
	}
	path := filepath.Join(t.TempDir(), "monitor.txt")
	_ = os.WriteFile(path, []byte(text.String()), 0o600)
	var order string
	for _, row := range testtool.Report(t, "--log", path).Keys {
		order += row.Text
	}
	if order != "abcdefgh" {
		t.Errorf("the order is %s", order)
	}
}

func TestSavedLogIsReportedShownAndSteppedThrough(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for ms := range 20_000 {
		key := map[bool]string{true: "early", false: "late"}[ms < 10_000]
		text.WriteString(strings.Repeat(fmt.Sprintf("%d.%03d000 [0 10.0.0.7:1] \"GET\" %q\n",
			testinput.Start.Unix()+int64(ms/1000), ms%1000, key), 3))
	}
	path := filepath.Join(t.TempDir(), "monitor.txt")
	_ = os.WriteFile(path, []byte(text.String()+"Error: Server closed the connection\n"), 0o600)

	posts := testserver.Listen(t, func(net.Conn) { t.Error("a saved file has paged someone") })
	whole := testtool.Report(t, "--log", path, "--alert-ops", "100", "--webhook", "http://"+posts)
	alerted := slices.ContainsFunc(whole.Events, func(e snapshot.Event) bool { return e.IsAlert() })
	if testinput.Counts(whole) != "early=30000 late=30000" || whole.Input.Unmatched != 1 ||
		whole.Time.Sub(testinput.Start).Seconds() != 19.999 || !alerted {
		t.Errorf("the report is %+v", whole)
	}
	wantNear(t, "the first 5 s", row(testtool.Report(t, "--log", path, "--duration", "5s"), "early").Count, 15_000, 0)
	wantContains(t, run(t, 3, "report", "--log", path, "--fail-on-hot", "--markdown"), "early")

	calm := filepath.Join(t.TempDir(), "mostly-calm.txt")
	muchLater := fmt.Sprintf("%d.000000 [0 h:1] \"GET\" \"k\"\n", testinput.Start.Unix()+600)
	_ = os.WriteFile(calm, []byte(text.String()+muchLater+muchLater), 0o600)
	wantContains(t, run(t, 3, "report", "--log", calm, "--fail-on-hot"), "HOT  On average no key is hot, but at ", "is 100%")

	terminal := testtool.StartTerminal(t, 100, 30, testtool.Command(t, "--log", path))
	terminal.Await(" END ")
	wantContains(t, terminal.Await("HOT  late is"), "1 bad")
	terminal.Type("[")
	terminal.Await("HOT  early is")

	for line, want := range map[string]string{
		"--sources log": "add --log FILE", "--log x --pcap y": "give one",
		"--log x --sources capture": "use one", "--log x --log-pattern (": "--log-pattern",
		"--backends a:b:c": "ALIAS=HOST:PORT", "--proxy-stats cache": "PORT or HOST:PORT",
	} {
		wantContains(t, run(t, 2, append(strings.Fields("report "+line), testserver.ClosedPort(t))...), want)
	}
	wantContains(t, run(t, 1, "report", "--log", path+".gone"), "monitor.txt.gone: no such file")
	wantContains(t, run(t, 1, "report", "--pcap", path), "text goes to --log")
}
