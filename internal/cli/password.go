package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

var errNoPassword = errors.New("--askpass got no password: type one, or pipe it in")

// askPassword reads a line from the terminal without showing it, or from a pipe.
func askPassword() (string, error) {
	if !isTerminal(os.Stdin) {
		lines := bufio.NewScanner(os.Stdin)
		if !lines.Scan() {
			return "", errNoPassword
		}
		return lines.Text(), nil
	}
	// In raw mode Ctrl-C is a key, so the terminal is restored after it too.
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", fmt.Errorf("--askpass: %w", err)
	}
	defer func() { _ = term.Restore(fd, state) }()
	password, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword("Password: ")
	if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
		return "", errNoPassword
	}
	return password, nil
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
