package testload

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/workload"
)

// streamDescription is the first line of a script's input, in JSON. The script connects, prints a line, and waits
// for a second line. Then each connection sends one command at a time, at random times, until the script is killed.
type streamDescription struct {
	Port        int `json:"port"`
	Connections int `json:"connections"`
	// Rate is the commands a second of each connection.
	Rate float64 `json:"rate"`
	// Template is the command's arguments. Each "{key}" is to be replaced by any one of Keys,
	// and "{value}" by a string of between MinBytes and MaxBytes.
	Template []string `json:"template"`
	// Keys has each name about as often as its popularity demands.
	Keys     []string `json:"keys"`
	MinBytes int      `json:"min_bytes"`
	MaxBytes int      `json:"max_bytes"`
}

// IsUnpipelined reports whether all of a workload's commands are sent one at a time, as StartScripts requires.
func IsUnpipelined(w workload.Workload) bool {
	return !slices.ContainsFunc(w.Streams, func(s workload.Stream) bool { return s.Pipeline > 1 })
}

// StartScripts is like Start, but sends each stream through a client library, to a port of 127.0.0.1.
// The command line runs a script that follows a streamDescription.
func StartScripts(t testing.TB, port int, w workload.Workload, commandLine ...string) *Traffic {
	t.Helper()
	return start(t, w, func(s workload.Stream) func(context.Context) { return connectScript(t, describe(s, port), commandLine) })
}

func describe(s workload.Stream, port int) streamDescription {
	draw := newDrawer(s.Keys)
	keys := make([]string, s.Keys.Count)
	for i := range keys {
		keys[i] = s.Keys.NameOf(draw())
	}
	return streamDescription{
		Port: port, Connections: connections(s), Rate: s.Rate / float64(connections(s)),
		Template: template(s), Keys: keys, MinBytes: s.MinBytes, MaxBytes: s.MaxBytes,
	}
}

func connectScript(t testing.TB, stream streamDescription, commandLine []string) (send func(context.Context)) {
	t.Helper()
	var stderr bytes.Buffer
	script := exec.Command(commandLine[0], commandLine[1:]...)
	script.Stderr = &stderr
	// A script may fork for each connection. In a process group of their own, all of them can be killed together.
	script.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := script.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := script.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := script.Start(); err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		_ = syscall.Kill(-script.Process.Pid, syscall.SIGKILL)
		_ = script.Wait()
		if script.ProcessState.Exited() || stderr.Len() > 0 {
			t.Errorf("%v failed (%v): %s", commandLine, script.ProcessState, &stderr)
		}
	})
	t.Cleanup(stop)
	if err := json.NewEncoder(stdin).Encode(stream); err != nil {
		t.Fatal(err)
	}
	if !bufio.NewScanner(stdout).Scan() {
		t.Fatalf("%v did not connect", commandLine)
	}
	return func(ctx context.Context) {
		fmt.Fprintln(stdin, "start")
		<-ctx.Done()
		stop()
	}
}
