package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// Once keyheat is told to end, it gives up on output that is not read, and then on anything else.
const (
	outputPatience = 3 * time.Second
	lastPatience   = 6 * time.Second
)

// finishing is held, for reading, by what a signal must not cut short.
var finishing sync.RWMutex

func mustFinish(work func()) {
	finishing.RLock()
	defer finishing.RUnlock()
	work()
}

// unlessStuck abandons run if it outlasts ctx by the patience, as it would on a pipe or a
// terminal that nobody attends. keyheat could otherwise be ended only by SIGKILL.
func unlessStuck(ctx context.Context, patience time.Duration, run func() error) error {
	return unlessGivenUp(ctx, run, func() { time.Sleep(patience) })
}

// execute is unlessStuck for a whole command.
func execute(ctx context.Context, run func() error) error {
	return unlessGivenUp(ctx, run, func() {
		for time.Sleep(lastPatience); !finishing.TryLock(); time.Sleep(outputPatience) {
			// What then finishes gets the time to say so.
			finishing.Lock()
			finishing.Unlock() //nolint:staticcheck // it only waits
		}
	})
}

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
	// A message might wait for the same reader.
	return &exit{status: exitFailed}
}
