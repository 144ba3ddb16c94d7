package cli

import (
	"context"
	"os"
	"time"

	"golang.org/x/term"
)

// unlessStuck runs what writes to stdout until ctx ends. If stdout is no longer read,
// that would never return, and keyheat could be ended only by SIGKILL.
func unlessStuck(ctx context.Context, run func() error) error {
	const patience = 4 * time.Second
	fd := int(os.Stdout.Fd())
	before, notTerminal := term.GetState(fd)
	ended := make(chan error, 1)
	go func() { ended <- run() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(patience):
	}
	if notTerminal == nil {
		_ = term.Restore(fd, before)
	}
	// A message would wait for the same reader.
	return &exit{status: exitFailed}
}
