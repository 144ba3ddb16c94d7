package testtool

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"golang.org/x/term"
)

// Terminal is keyheat on a pseudo-terminal, with an emulator that shows what a
// user would see. The renderer sends only changes, so its raw output would not.
type Terminal struct {
	*exec.Cmd
	t      testing.TB
	pty    *os.File
	before *term.State
	ended  chan struct{}

	mu       sync.Mutex
	emulator *vt.Emulator
	output   strings.Builder
}

// StartTerminal starts the command on a terminal of that size.
func StartTerminal(t testing.TB, width, height int, cmd *exec.Cmd) *Terminal {
	t.Helper()
	// Its stdin may be a pipe, so the terminal that controls it is that of its stdout.
	master, err := pty.StartWithAttrs(cmd, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)},
		&syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 1})
	if err != nil {
		t.Fatal(err)
	}
	tm := &Terminal{Cmd: cmd, t: t, pty: master, emulator: vt.NewEmulator(width, height), ended: make(chan struct{})}
	tm.before, err = freshState()
	if err != nil {
		t.Fatal(err)
	}
	// The emulator blocks until its answers to queries are read.
	go func() { _, _ = io.Copy(master, tm.emulator) }()
	go func() {
		defer close(tm.ended)
		_, _ = io.Copy(tm, master)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		<-tm.ended
		_ = master.Close()
	})
	return tm
}

// freshState returns the settings of a terminal that no program has touched.
func freshState() (*term.State, error) {
	master, tty, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer master.Close()
	defer tty.Close()
	return term.GetState(int(master.Fd()))
}

// Write takes the program's output.
func (tm *Terminal) Write(p []byte) (int, error) {
	tm.mu.Lock()
	defer tm.mu.Unlock()
	tm.output.Write(p)
	return tm.emulator.Write(p)
}

// Screen is the text on the screen.
func (tm *Terminal) Screen() string {
	tm.mu.Lock()
	defer tm.mu.Unlock()
	return tm.emulator.String()
}

// Output is every byte that the program has written.
func (tm *Terminal) Output() string {
	tm.mu.Lock()
	defer tm.mu.Unlock()
	return tm.output.String()
}

// Type sends key presses.
func (tm *Terminal) Type(keys string) {
	tm.t.Helper()
	if _, err := tm.pty.WriteString(keys); err != nil {
		tm.t.Fatal(err)
	}
}

// Resize changes the terminal's size, and signals that to the program.
func (tm *Terminal) Resize(width, height int) {
	tm.t.Helper()
	tm.mu.Lock()
	defer tm.mu.Unlock()
	tm.emulator.Resize(width, height)
	if err := pty.Setsize(tm.pty, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}); err != nil {
		tm.t.Fatal(err)
	}
}

// HangUp closes the terminal, as a dropped SSH connection does.
// A read that is under way holds the close off until the program next writes.
func (tm *Terminal) HangUp() { _ = tm.pty.Close() }

// Await returns the screen once it shows the text.
func (tm *Terminal) Await(text string) string {
	tm.t.Helper()
	for deadline := time.Now().Add(45 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		screen := tm.Screen()
		if strings.Contains(screen, text) {
			return screen
		}
		if time.Now().After(deadline) {
			tm.t.Fatalf("gave up waiting for %q on:\n%s", text, screen)
		}
	}
}

// Wait returns once the program has exited.
func (tm *Terminal) Wait() (status int) {
	tm.t.Helper()
	select {
	case <-tm.ended:
	case <-time.After(45 * time.Second):
		tm.t.Fatalf("keyheat did not exit; the screen is:\n%s", tm.Screen())
	}
	return tm.ProcessState.ExitCode()
}

// End waits as Wait does, and checks that the program left the terminal as it found it.
func (tm *Terminal) End() (status int) {
	tm.t.Helper()
	status = tm.Wait()
	after, err := term.GetState(int(tm.pty.Fd()))
	if err != nil || *after != *tm.before || tm.emulator.IsAltScreen() || tm.emulator.CursorHidden() {
		tm.t.Errorf("the terminal was not restored: %v", err)
	}
	return status
}
