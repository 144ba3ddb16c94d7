package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// cpuOf is the seconds of CPU that a running process has had. It needs Linux.
func cpuOf(b *testing.B, process *os.Process) float64 {
	const user, system, ticksPerSecond = 11, 12, 100
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Pid))
	if err != nil {
		b.Fatal(err)
	}
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	inUser, _ := strconv.ParseFloat(fields[user], 64)
	inSystem, _ := strconv.ParseFloat(fields[system], 64)
	return (inUser + inSystem) / ticksPerSecond
}

// cpuTaken is the seconds of CPU that a command used before it ended.
func cpuTaken(cmd *exec.Cmd) float64 {
	return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakOf is the most memory that a process has held, in MB, or 0 once it has ended.
// The peak that wait(2) reports would not do: it starts at the size of the parent process.
func peakOf(process *os.Process) (megabytes float64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	if found := peakLine.FindSubmatch(text); found != nil {
		megabytes, _ = strconv.ParseFloat(string(found[1]), 64)
	}
	return megabytes * 1024 / million
}

// runForPeak runs a command to its end, and returns its peak memory.
func runForPeak(b *testing.B, cmd *exec.Cmd) (megabytes float64) {
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			if err != nil {
				b.Fatal(err)
			}
			return megabytes
		case <-time.After(20 * time.Millisecond):
			megabytes = max(megabytes, peakOf(cmd.Process))
		}
	}
}

// runtimeTrace holds the latest figures that a Go program's runtime has printed.
type runtimeTrace struct{ heapMB, goroutines atomic.Int64 }

var (
	liveHeap      = regexp.MustCompile(`\d+->\d+->(\d+) MB`)
	liveGoroutine = regexp.MustCompile(`^  G\d+: status=[^6]`)
)

// traceRuntime has the command write its garbage collections and its goroutines to stderr, and reads them there.
func traceRuntime(b *testing.B, cmd *exec.Cmd) *runtimeTrace {
	from, to, err := os.Pipe()
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = to.Close() })
	cmd.Env, cmd.Stderr = append(cmd.Env, "GODEBUG=gctrace=1,schedtrace=2000,scheddetail=1"), to
	trace := &runtimeTrace{}
	go func() {
		defer from.Close()
		count := int64(0)
		for lines := bufio.NewScanner(from); lines.Scan(); {
			if found := liveHeap.FindStringSubmatch(lines.Text()); found != nil {
				megabytes, _ := strconv.ParseInt(found[1], 10, 64)
				trace.heapMB.Store(megabytes)
			} else if liveGoroutine.MatchString(lines.Text()) {
				count++
			} else if strings.HasPrefix(lines.Text(), "SCHED") {
				trace.goroutines.Store(count)
				count = 0
			}
		}
	}()
	return trace
}
