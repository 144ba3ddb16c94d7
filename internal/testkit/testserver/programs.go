package testserver

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// allVariable names an environment variable. If it is set, a test that the machine cannot run fails instead of being skipped.
const allVariable = "KEYHEAT_TEST_ALL"

func skipOrFail(t testing.TB, what string) {
	t.Helper()
	if os.Getenv(allVariable) != "" {
		t.Fatal("this needs " + what)
	}
	t.Skip("this needs " + what)
}

// NeedCapture skips the test unless it can capture packets.
func NeedCapture(t testing.TB) {
	t.Helper()
	if _, err := os.Stat("/proc/net/packet"); err != nil || os.Geteuid() != 0 {
		skipOrFail(t, "Linux, and root")
	}
}

// Program prepares another program, which is asked to end when the test does.
func Program(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	path, _ := exec.LookPath(name)
	system, _ := exec.LookPath("/usr/sbin/" + name)
	if cmp.Or(path, system) == "" {
		skipOrFail(t, name)
	}
	cmd := exec.CommandContext(t.Context(), cmp.Or(path, system), args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

// Tcpdump captures the servers' ports to a file, which the caller closes. It returns once the capture has begun.
func Tcpdump(t testing.TB, to *os.File, flags string, addrs ...string) *exec.Cmd {
	t.Helper()
	NeedCapture(t)
	var ports []string
	for _, addr := range addrs {
		_, port, _ := net.SplitHostPort(addr)
		ports = append(ports, "tcp port "+port)
	}
	cmd := Program(t, "tcpdump", append(strings.Fields("-U -B 32768 -w - "+flags),
		"net 127.0.0.0/8 and ("+strings.Join(ports, " or ")+")")...)
	cmd.Stdout = to
	messages, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	for lines, line := bufio.NewReader(messages), ""; err == nil && !strings.Contains(line, "listening on"); {
		line, err = lines.ReadString('\n')
	}
	if err != nil {
		t.Fatal("tcpdump: ", err)
	}
	return cmd
}

// Twemproxy is a running proxy, with one pool.
type Twemproxy struct {
	Addr, Stats string
	Process     *os.Process
}

// StartTwemproxy runs a proxy until the test ends. Each server is written as in its configuration:
// HOST:PORT:WEIGHT, and perhaps an alias.
func StartTwemproxy(t testing.TB, password string, servers ...string) Twemproxy {
	t.Helper()
	p, path := Twemproxy{Addr: ClosedPort(t), Stats: ClosedPort(t)}, filepath.Join(t.TempDir(), "pools.yml")
	config := fmt.Sprintf("shop:\n  listen: %s\n  redis: true\n  hash: murmur\n  servers:\n   - %s\n",
		p.Addr, strings.Join(servers, "\n   - "))
	if password != "" {
		config += "  redis_auth: " + password + "\n"
	}
	_, statsPort, _ := net.SplitHostPort(p.Stats)
	cmd := Program(t, "nutcracker", "-c", path, "-a", "127.0.0.1", "-s", statsPort, "-o", os.DevNull)
	if err := cmp.Or(os.WriteFile(path, []byte(config), 0o600), cmd.Start()); err != nil {
		t.Fatal(err)
	}
	p.Process = cmd.Process
	Eventually(t, "twemproxy listens", func() bool {
		conn, err := net.Dial("tcp", p.Addr)
		return err == nil && conn.Close() == nil
	})
	return p
}
