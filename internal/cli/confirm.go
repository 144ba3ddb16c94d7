package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/keyheat/keyheat/actions"
)

// confirm asks on the terminal. A risky plan needs a word, not just a letter.
func confirm(ctx context.Context, risky bool) bool {
	input := make(chan []byte)
	if !discardTypedAhead(ctx, input) {
		return false
	}
	if risky {
		fmt.Fprintf(os.Stderr, "\nThis is risky. Type %s to apply it: ", actions.ForceWord)
	} else {
		fmt.Fprint(os.Stderr, "\nApply it? [y/N] ")
	}
	select {
	case line := <-input:
		answer := strings.ToLower(strings.TrimSpace(string(line)))
		return answer == actions.ForceWord || !risky && (answer == "y" || answer == "yes")
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
		return false
	}
}

// discardTypedAhead starts reading the terminal into input, and returns once the
// keyboard is quiet. Raw mode shows even a line that has not been ended.
func discardTypedAhead(ctx context.Context, input chan []byte) (goOn bool) {
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return false
	}
	defer func() { _ = term.Restore(fd, state) }()
	go func() {
		defer close(input)
		for {
			buffer := make([]byte, 256)
			n, err := os.Stdin.Read(buffer)
			if err != nil {
				return
			}
			input <- buffer[:n]
		}
	}()
	for {
		const ctrlC = 3
		select {
		case typed, open := <-input:
			if !open || bytes.IndexByte(typed, ctrlC) >= 0 {
				return false
			}
		case <-time.After(actions.QuietBeforeConfirming):
			return true
		case <-ctx.Done():
			return false
		}
	}
}
