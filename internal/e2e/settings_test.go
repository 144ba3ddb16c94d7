package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

func TestNamedTargetAndItsSettingsYieldToFlags(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t, "user watcher on >pw ~* &* +@all")
	s.Drive(400, cmd("GET", "warm"))
	writeFile(t, testtool.StateHome(t), "keyheat/config.toml", fmt.Sprintf(`
budget = 2
[colors]
accent = "#123456"
[targets.prod]
address = %q
user = "watcher"
pass = "pw"
read-only = true
thresholds.hot-min-ops = 100
`, s.Addr))
	if budget := testtool.Follow(t, "prod").Until("the lower threshold holds", isHot("warm")).Budget; budget != 0.02 {
		t.Errorf("the budget is %v", budget)
	}
	wantContains(t, s.Do("CLIENT LIST"), "user=watcher")
	if budget := testtool.Follow(t, "prod", "--budget", "3").Next().Budget; budget != 0.03 {
		t.Errorf("the flag's budget is %v", budget)
	}
	wantContains(t, testtool.Run(t, testtool.Command(t, "act", "cache", "warm", "prod", "--yes")).Stderr, "read-only")

	command := testtool.Command(t, "prod")
	command.Env = append(command.Env, "COLORTERM=truecolor")
	terminal := testtool.StartTerminal(t, 80, 24, command)
	terminal.Await("READ-ONLY")
	terminal.Type("q")
	terminal.End()
	wantContains(t, terminal.Output(), "38;2;18;52;86")
}

func TestAddressFlagsWinOverATargetAndActDoesWithoutItsTap(t *testing.T) {
	t.Parallel()
	named, given := testserver.Start(t), testserver.Start(t)
	holder, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Close()
	host, port, _ := net.SplitHostPort(named.Addr)
	_, givenPort, _ := net.SplitHostPort(given.Addr)
	writeFile(t, testtool.StateHome(t), "keyheat/config.toml", fmt.Sprintf(
		"[targets]\nwhole = %q\n[targets.parts]\nhost = %q\nport = %s\n[targets.tapped]\naddress = %[1]q\ntap = \"tcp://%[4]s\"\n",
		named.Addr, host, port, holder.Addr()))
	for _, args := range [][]string{{"whole", "-p", givenPort}, {"parts", "-u", "redis://" + given.Addr}} {
		if got := testtool.Follow(t, args...).Next().Target; got != given.Addr {
			t.Errorf("%v watches %s, want %s", args, got, given.Addr)
		}
	}
	named.Do("SET k v")
	result := testtool.Run(t, testtool.Command(t, "act", "cache", "k", "tapped"))
	if strings.Contains(result.Stderr, "in use") || !strings.Contains(result.Stdout, "ache") {
		t.Errorf("act gave %+v", result)
	}
}

func TestPolicyBindsEveryoneWhateverTheirFlags(t *testing.T) {
	t.Parallel()
	s, dir := testserver.Start(t), t.TempDir()
	s.Do("SET hot 1 EX 600")
	hammer(s, "hot")
	run := func(args ...string) testtool.Result {
		command := testtool.Command(t, append(args, s.Addr)...)
		command.Dir = dir
		return testtool.Run(t, command)
	}
	writeFile(t, dir, "policy.toml", "forbid-monitor = true\nread-only = true\n")
	wantContains(t, run("report", "--duration", "1s", "--sources", "sample", "--unguarded").Stdout, "MONITOR is forbidden by policy.toml")
	wantContains(t, run("doctor").Stdout, "MONITOR is forbidden by policy.toml")
	wantContains(t, run("act", "ttl", "hot", "--persist", "--yes", "--force", "--read-only=false").Stderr, "policy.toml forces it")

	writeFile(t, dir, "policy.toml", "# no sampling\nforbid_monitor = true\n")
	if result := run("report"); result.Status != 1 || !strings.Contains(result.Stderr, "policy.toml, line 2") {
		t.Errorf("a policy with a typo gives %+v", result)
	}
	if s.Info().Calls["monitor"] > 0 || s.Do("TTL hot") == "-1" {
		t.Error("MONITOR was sent, or the TTL removed")
	}
}
