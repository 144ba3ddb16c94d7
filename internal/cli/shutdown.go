package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// After a signal to exit, keyheat waits outputTimeout for output that nobody reads, and exitTimeout for anything else.
const (
	outputTimeout = 3 * time.Second
	exitTimeout   = 6 * time.Second
)

// finishing is read-locked by work that a signal must not cut short.
var finishing sync.RWMutex

// mustFinish runs work that keyheat waits for even after a signal to exit, such as applying a change.
func mustFinish(work func()) {
	finishing.RLock()
	defer finishing.RUnlock()
	work()
}

// unlessStuck calls run, and abandons it if it outlasts ctx by the timeout. A write to a pipe or a terminal
// that nobody reads can block for ever, and only SIGKILL could then end keyheat.
func unlessStuck(ctx context.Context, timeout time.Duration, run func() error) error {
	return unlessGivenUp(ctx, run, func() { time.Sleep(timeout) })
}

// execute is like unlessStuck for a whole command, but never abandons work that is inside mustFinish.
func execute(ctx context.Context, run func() error) error {
	return unlessGivenUp(ctx, run, func() {
		time.Sleep(exitTimeout)
		for !finishing.TryLock() {
			finishing.Lock()
			finishing.Unlock() //nolint:staticcheck // it only waits
			// Give the work that has just finished the time to print its result.
			time.Sleep(outputTimeout)
		}
	})
}

// unlessGivenUp calls run. If ctx ends and wait then returns first, it restores the terminal and returns a silent error.
func unlessGivenUp(ctx context.Context, run func() error, wait func()) error {
	modes := map[int]*term.State{}
	for _, fd := range []int{int(os.Stdin.Fd()), int(os.Stdout.Fd())} {
		if mode, err := term.GetState(fd); err == nil {
			modes[fd] = mode
		}
	}
	ended, givenUp := make(chan error, 1), make(chan struct{})
	go func() { ended <- run() }()
	defer context.AfterFunc(ctx, func() { wait(); close(givenUp) })()
	select {
	case err := <-ended:
		return err
	case <-givenUp:
	}
	for fd, mode := range modes {
		_ = term.Restore(fd, mode)
	}
	// Print nothing, since a message could block on the same reader.
	return &exit{status: exitFailed}
}
