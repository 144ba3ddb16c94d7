package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/themes"
	"github.com/keyheat/keyheat/ui"
)

func screenCommand() *cobra.Command {
	var (
		where  targetFlags
		screen screenFlags
	)
	cmd := &cobra.Command{
		Use:   "keyheat [HOST:PORT | URL]",
		Short: "top for Redis hot keys",
		Long: "keyheat is top for Redis hot keys: which node is hot, and which key makes it so.\n" +
			"Give it any node, or a Sentinel. It finds the rest, and changes nothing until you confirm a plan.",
		Example: "  keyheat -h cache-1 -p 7001\n  keyheat report cache-1:7001 --json\n  keyheat demo",
		Args:    atMostOneTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := screen.check(); err != nil {
				return err
			}
			t, err := where.resolve(args)
			if err != nil {
				return err
			}
			operator, err := screen.operator(t)
			if err != nil {
				return err
			}
			return screen.show(cmd.Context(), ui.Options{Operator: operator})
		},
	}
	cmd.Flags().SortFlags = false
	where.register(cmd.Flags())
	screen.register(cmd.Flags())
	return cmd
}

// screenFlags are those of the commands that open the live screen.
type screenFlags struct {
	watchFlags
	themeName, window string
	theme             *themes.Theme
}

func (f *screenFlags) register(flags *pflag.FlagSet) {
	f.watchFlags.register(flags)
	flags.StringVar(&f.themeName, "theme", themes.Auto, "`NAME`: "+strings.Join(themes.Names, ", "))
	flags.StringVar(&f.window, "window", string(model.Live), "`NAME` of the first window: live, 10s or 60s")
}

func (f *screenFlags) check() (err error) {
	if f.theme, err = themes.Choose(f.themeName, os.Getenv); err != nil {
		return usage(err)
	}
	if w := model.Window(f.window); w != model.Live && w != model.TenSeconds && w != model.Minute {
		return usage(fmt.Errorf("there is no window %q: choose live, 10s or 60s", f.window))
	}
	return f.watchFlags.check()
}

// show opens the screen, or prints the text report where there can be none.
func (f *screenFlags) show(ctx context.Context, options ui.Options) error {
	operator, t := options.Operator, options.Operator.Target
	if !canDraw(os.Stdout) {
		return (&reportFlags{watchFlags: f.watchFlags, report: defaultReport}).print(ctx, t)
	}
	// Long enough for most mistakes to be told without a flash of the screen.
	const patience = 100 * time.Millisecond
	f.options.Patient = true
	return f.watch(ctx, t, patience, func(ctx context.Context, m *model.Model) error {
		// A change that is under way is finished, even after a hang-up.
		defer operator.Wait()
		operator.Traffic, options.Theme, options.Window = trafficOf(m), f.theme, model.Window(f.window)
		return ui.Run(ctx, m, options)
	})
}

func canDraw(f *os.File) bool { return isTerminal(f) && os.Getenv("TERM") != "dumb" }
