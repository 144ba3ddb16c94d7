package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/target"
)

// keeperReady is what a copy refresher prints once it has started. Anything else is an error message.
const keeperReady = "ready"

// keeperBrief is sent to a copy refresher on its stdin, which keeps the password out of the process list.
type keeperBrief struct {
	Target  target.Flags
	Prefix  rule.Prefix
	Journal journal.Journal
	Order   actions.Order
}

// startKeeper runs keyheat again as a copy refresher, in a session of its own so that it survives a hang-up.
// The process is killed if ctx ends.
func startKeeper(ctx context.Context, o *actions.Operator, order actions.Order) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	brief, err := json.Marshal(keeperBrief{o.Target.CurrentFlags(), o.Prefix, o.Journal, order})
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program, "keep")
	cmd.Stdin, cmd.SysProcAttr = bytes.NewReader(brief), &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	answer, _ := io.ReadAll(stdout) // no answer means that it did not start
	go func() { _ = cmd.Wait() }()
	if text := strings.TrimSpace(string(answer)); text != keeperReady {
		return errors.New(cmp.Or(text, "it exited with no message"))
	}
	return nil
}

// keepCommand is the hidden command that a copy refresher runs. It answers its parent once, and closes its stdout.
func keepCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "keep",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Whoever started it may be gone before the answer.
			signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
			err := keep(cmd.Context())
			if err != nil {
				fmt.Println(err)
			}
			return err
		},
	}
}

func keep(ctx context.Context) error {
	var brief keeperBrief
	if err := json.NewDecoder(os.Stdin).Decode(&brief); err != nil {
		return fmt.Errorf("keep is for keyheat's own use: %w", err)
	}
	if p, err := readPolicy(); err != nil {
		return err
	} else if p.readOnly {
		return p.refusal()
	}
	t, err := brief.Target.Resolve()
	if err != nil {
		return err
	}
	o := &actions.Operator{Target: t, Prefix: brief.Prefix, Journal: brief.Journal}
	return o.RefreshCopies(ctx, brief.Order, func() {
		fmt.Println(keeperReady)
		_ = os.Stdout.Close()
	})
}
