// Package testapp runs application processes, with this checkout's library or with that of version 1.
package testapp

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

// Key is the one that the applications use.
const Key = "hot"

// version1 is the commit of the first release.
const version1 = "278ca7b"

//go:embed app/main.go
var source []byte

// Program is the path of a built application.
type Program string

// Build builds the application with this checkout's library.
func Build(t testing.TB) Program {
	t.Helper()
	program := filepath.Join(t.TempDir(), "app")
	output(t, exec.Command("go", "build", "-o", program, "github.com/keyheat/keyheat/internal/testkit/testapp/app"))
	return Program(program)
}

// BuildWithVersion1 takes the library from the repository's history. It skips the test in a checkout that has none.
func BuildWithVersion1(t testing.TB) Program {
	t.Helper()
	if exec.Command("git", "cat-file", "-e", version1).Run() != nil {
		t.Skip("this needs the commit " + version1)
	}
	dir := t.TempDir()
	archive, extract := exec.Command("git", "archive", version1), exec.Command("tar", "-x", "-C", dir)
	archive.Dir = strings.TrimSpace(string(output(t, exec.Command("git", "rev-parse", "--show-toplevel"))))
	extract.Stdin = bytes.NewReader(output(t, archive))
	output(t, extract)
	if err := os.WriteFile(filepath.Join(dir, "main.go"), source, 0o600); err != nil {
		t.Fatal(err)
	}
	build := exec.Command("go", "build", "-o", "app", "main.go")
	build.Dir = dir
	build.Env = append(os.Environ(), "GOWORK=off")
	output(t, build)
	return Program(filepath.Join(dir, "app"))
}

func output(t testing.TB, cmd *exec.Cmd) []byte {
	t.Helper()
	var problems bytes.Buffer
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", cmd, err, problems.String())
	}
	return out
}

// App is a running application.
type App struct {
	*testtool.Process
	t     testing.TB
	input io.Writer
}

// Start runs the program until the test ends. app/main.go lists the flags.
func (p Program) Start(t testing.TB, url string, flags ...string) *App {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), string(p), append([]string{"-url", url}, flags...)...)
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	return &App{Process: testtool.Start(t, cmd), t: t, input: input}
}

// Send has the application send a command through the library.
func (a *App) Send(command string) {
	a.t.Helper()
	if _, err := fmt.Fprintln(a.input, command); err != nil {
		a.t.Fatal(err)
	}
}

// NextChange waits for an application with -print-changes to read a new value.
func (a *App) NextChange() (value string, seen time.Time) {
	a.t.Helper()
	var nanos int64
	// The value of a missing key is empty.
	_, _ = fmt.Sscan(a.Line(), &nanos, &value)
	return value, time.Unix(0, nanos)
}
