package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/output/recording"
	"github.com/keyheat/keyheat/ui"
)

func replayCommand() *cobra.Command {
	var (
		chosenTheme themeFlag
		markdown    bool
	)
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Play a recording from --record; with no terminal, print its incident note",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usage(errors.New("replay needs one file, which keyheat --record FILE has made"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			theme, err := chosenTheme.resolve()
			if err != nil {
				return err
			}
			file, err := recording.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			lastWarning := ""
			for _, warning := range file.Warnings {
				lastWarning = escape.Text(args[0] + ": " + warning)
				fmt.Fprintln(os.Stderr, "keyheat:", lastWarning)
			}
			j, err := journal.Default()
			if err != nil {
				return err
			}
			if markdown || !canDraw(os.Stdout) {
				_, err = fmt.Print(incidentNote(j, file.EventLog(), file.EventLog().Worst))
				return err
			}
			options := ui.Options{
				Theme: theme, Operator: &actions.Operator{ReadOnly: true}, Past: file, EventLog: file.EventLog, WriteNote: noteWriter(j),
			}
			return unlessStuck(cmd.Context(), outputTimeout, func() error { return ui.Replay(cmd.Context(), lastWarning, options) })
		},
	}
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print its incident note")
	chosenTheme.register(cmd.Flags())
	return cmd
}
