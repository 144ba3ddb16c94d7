package e2e

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// wantMistake runs keyheat and expects it to fail with one line that contains the text, and no password.
func wantMistake(t *testing.T, status int, text string, args ...string) {
	t.Helper()
	result := testtool.Run(t, testtool.Command(t, args...))
	if result.Status != status || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 ||
		!strings.Contains(result.Stderr, text) || strings.Contains(result.Stderr, "hunter2") {
		t.Errorf("keyheat %q gave %+v, want status %d and one line with %q", args, result, status, text)
	}
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	addr, notPEM := testserver.ClosedPort(t), filepath.Join(t.TempDir(), "not.pem")
	if err := os.WriteFile(notPEM, []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	for text, args := range map[string][]string{
		"unknown flag: --frobnicate": {addr, "--frobnicate"},
		"unknown shorthand":          {addr, "-zahunter2"},
		"not a port":                 {"-p", "70000"},
		"not a database":             {addr, "-n", "x"},
		"named twice":                {addr, "-h", "localhost"},
		"2 words":                    {addr, "hunter2"},
		"%2F":                        {"redis://u:hunter2/x@" + addr},
		"must start with redis://":   {"http://" + addr},
		"HOST:PORT=HOST:PORT":        {addr, "--map", "nonsense"},
		"add --tls":                  {addr, "--sni", "name"},
		"no such file":               {addr, "--tls", "--cacert", notPEM + ".gone"},
		"holds no certificate":       {addr, "--tls", "--cacert", notPEM},
		"matching pair":              {addr, "--tls", "--cert", notPEM},
		"from 0.1 to 25":             {addr, "--budget", "0"},
		"use a number":               {addr, "--hot-ops", "NaN"},
		"choose from sample":         {addr, "--sources", "magic"},
		"choose from auto":           {addr, "--theme", "neon"},
		"choose from live":           {addr, "--window", "5m"},
		"missing unit":               {"report", addr, "--duration", "5"},
		"too short":                  {"report", addr, "--duration", "1ms"},
		"--top must":                 {"report", addr, "--top", "0"},
		"choose from flash-sale":     {"demo", "--scenario", "x"},
		"0.01 to 100":                {"demo", "--rate", "0"},
		"takes no address":           {"demo", addr},
	} {
		wantMistake(t, 2, text, args...)
	}
}

func TestWrongTarget(t *testing.T) {
	t.Parallel()
	certificate, other := testserver.NewCertificate(t), testserver.NewCertificate(t)
	open := testserver.Start(t, "user noinfo on >pw +@all -info")
	locked, secure := testserver.Start(t, "requirepass right"), testserver.Start(t, certificate.ServerConfig()...)
	noAuth := testserver.Start(t, `rename-command HELLO ""`, `rename-command AUTH ""`)
	silent := testserver.Listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	web := testserver.Listen(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	// A stand-in, since a real server says this only to another host.
	protected := testserver.Listen(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "-DENIED Redis is running in protected mode\r\n") })
	named := []string{secure.Addr, "--tls", "--sni", testserver.CertificateName}
	spaced := filepath.Join(t.TempDir(), "password")
	_ = os.WriteFile(spaced, []byte("right \n"), 0o600)
	for text, args := range map[string][]string{
		"refused the connection: check": {testserver.ClosedPort(t)},
		"does not exist":                {"-s", filepath.Join(shortTempDir(t), "none.sock")},
		"has no database 99":            {open.Addr, "-n", "99"},
		"needs a password":              {locked.Addr},
		"check --user and -a":           {locked.Addr, "-a", "hunter2"},
		"where spaces count too":        {locked.Addr, "--pass-file", spaced},
		"unknown command":               {noAuth.Addr, "-a", "hunter2"},
		"'info'":                        {open.Addr, "--user", "noinfo", "-a", "pw"},
		"is in protected mode":          {protected},
		"or is not Redis":               {silent},
		"does not answer as Redis does": {web},
		"add --tls":                     {secure.Addr},
		"--tls is wrong":                {open.Addr, "--tls"},
		"--cacert":                      slices.Concat(named, []string{"--cacert", other.File}),
		"--cert and --key":              slices.Concat(named, []string{"--cacert", certificate.File}),
		"--sni":                         append(tlsFlags(certificate), secure.Addr),
	} {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			wantMistake(t, 1, text, args...)
		})
	}
}

func TestBareDashHIsHelp(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"-h"}, {"--help"}, {"report", "-h"}} {
		result := testtool.Run(t, testtool.Command(t, args...))
		if result.Status != 0 || !strings.Contains(result.Stdout, "-h, --host HOST") {
			t.Errorf("keyheat %v gave %+v", args, result)
		}
	}
}

func TestSerialWithoutATerminalTheReportIsPrinted(t *testing.T) {
	s := testserver.Start(t)
	hammer(s, "product:1001")
	result := testtool.Run(t, testtool.Command(t, s.Addr))
	if result.Status != 0 || strings.Contains(result.Stdout+result.Stderr, "\x1b") {
		t.Errorf("the result is %+v", result)
	}
	wantContains(t, result.Stdout, "HOT  product:1001 is 100% of "+s.Addr, "OPS/S", "primary")
	wantContains(t, result.Stderr, "watching for 5s")
}

func TestFailOnHotAndThresholds(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := testserver.Start(t)
	hammer(s, "hot")
	for flags, want := range map[string]int{
		"":                                 0,
		"--fail-on-hot":                    3,
		"--fail-on-hot --hot-min-ops 9000": 0,
		"--fail-on-hot --sources none":     4,
		"--fail-on-hot --follow":           3,
		"--fail-on-hot --hot-min-ops 9e3 --hot-ops 100": 3,
	} {
		args := append([]string{"report", s.Addr, "--duration", "1500ms"}, strings.Fields(flags)...)
		if result := testtool.Run(t, testtool.Command(t, args...)); result.Status != want {
			t.Errorf("with %q the result is %+v, want status %d", flags, result, want)
		}
	}
}

// Programs rely on these names and types.
func TestSerialJSONKeepsItsFields(t *testing.T) {
	s := testserver.Start(t)
	hammer(s, "product:1001")
	result := testtool.Run(t, testtool.Command(t, "report", s.Addr, "--json", "--sources", "sample", "--duration", "1500ms"))
	var report struct {
		Version               int
		Time                  string
		Nodes, Keys, Findings []map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || report.Version != 1 || !strings.HasSuffix(report.Time, "Z") {
		t.Fatalf("%v in %+v", err, result)
	}
	const number = "a number"
	key := map[string]string{"key": `"product:1001"`, "key_base64": `"cHJvZHVjdDoxMDAx"`, "db": "0", "node": `"` + s.Addr + `"`}
	for _, part := range []struct {
		got  map[string]json.RawMessage
		want map[string]string
	}{
		{report.Nodes[0], map[string]string{
			"addr": key["node"], "role": `"primary"`, "up": "true", "ops_per_sec": number, "skewed": "false", "sources": `["sample"]`,
		}},
		{report.Keys[0], key},
		{report.Keys[0], map[string]string{
			"ops_per_sec": number, "ops_per_sec_low": number, "ops_per_sec_high": number, "source": `"sample"`,
			"age_ms": number, "share": "1", "write_fraction": "0", "hot": "true", "size_bytes": "5", "lfu_counter": "null",
		}},
		{report.Findings[0], key},
		{report.Findings[0], map[string]string{"kind": `"read-hot"`, "severity": `"notice"`}},
	} {
		for field, want := range part.want {
			got := string(part.got[field])
			if got != want && (want != number || got == "" || !strings.ContainsAny(got[:1], "0123456789")) {
				t.Errorf("%s is %s, want %s", field, got, want)
			}
		}
	}
}

func TestInterruptedReportCoversTheTimeSoFar(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	hammer(s, "hot")
	keyheat := testtool.Start(t, testtool.Command(t, "report", s.Addr, "--json", "--duration", "1h"))
	testserver.Eventually(t, "it has sampled", func() bool { return s.Info().Calls["monitor"] > 10 })
	_ = keyheat.Process.Signal(syscall.SIGINT)
	if snap := keyheat.Next(); !isHot("hot")(snap) || !allUp(1)(snap) {
		t.Errorf("the report is %+v", snap)
	}
}
