package cli

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyheat/keyheat/actions"
	"github.com/keyheat/keyheat/internal/output/live"
	"github.com/keyheat/keyheat/internal/output/recording"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources"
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
			if input, err := screen.offline(t); err != nil {
				return err
			} else if input != nil {
				return screen.showOffline(cmd.Context(), input, operator)
			}
			return screen.show(cmd.Context(), ui.Options{Operator: operator})
		},
	}
	cmd.Flags().SortFlags = false
	where.register(cmd.Flags())
	screen.register(cmd.Flags())
	screen.registerPcap(cmd.Flags())
	return cmd
}

// themeFlag is a theme's name, and the colours that the settings give.
type themeFlag struct {
	name   string
	custom *themes.Custom
}

func (f *themeFlag) Type() string   { return "name" }
func (f *themeFlag) String() string { return f.name }

func (f *themeFlag) Set(name string) error {
	f.name = name
	_, err := themes.Choose(name, &themes.Custom{}, os.Getenv)
	return err
}

func (f *themeFlag) register(flags *pflag.FlagSet) {
	f.name = themes.Auto
	flags.Var(f, "theme", "`NAME`: "+strings.Join(themes.Names, ", "))
}

func (f *themeFlag) resolve() (*themes.Theme, error) {
	theme, err := themes.Choose(f.name, f.custom, os.Getenv)
	if err != nil {
		return nil, usage(err)
	}
	return theme, nil
}

// screenFlags are those of the commands that open the live screen.
type screenFlags struct {
	watchFlags
	themeFlag themeFlag
	theme     *themes.Theme
	window    string
	bell      bool
}

func (f *screenFlags) register(flags *pflag.FlagSet) {
	f.watchFlags.register(flags)
	f.alerts.register(flags)
	flags.BoolVar(&f.bell, "bell", true, "ring the terminal's bell when an alert fires")
	f.themeFlag.register(flags)
	f.window = string(snapshot.Live)
	windows := []string{string(snapshot.Live), string(snapshot.TenSeconds), string(snapshot.Minute)}
	flags.Var(&choice{&f.window, "window", windows}, "window", "`NAME` of the first window: live, 10s or 60s")
}

func (f *screenFlags) check() (err error) {
	f.theme, err = f.themeFlag.resolve()
	if err != nil {
		return err
	}
	return f.watchFlags.check()
}

// show opens the screen, or prints the text report if stdout is not a terminal.
func (f *screenFlags) show(ctx context.Context, options ui.Options) error {
	operator, t := options.Operator, options.Operator.Target
	if !canDraw(os.Stdout) {
		return (&reportFlags{watchFlags: f.watchFlags, report: defaultReport}).print(ctx, t)
	}
	// Waiting this long for a first answer reports most mistakes without flashing the screen.
	const firstAnswerWait = 100 * time.Millisecond
	f.options.WaitForSilent = true
	f.fewRareKeys = true
	f.alerts.ring = &recording.RingBuffer{}
	return f.watch(ctx, t, firstAnswerWait, func(ctx context.Context, feed *live.Feed) error {
		// A change that is under way is finished, even after a hang-up.
		defer mustFinish(operator.Wait)
		operator.Traffic = trafficOf(feed)
		if f.options.Scanner != nil {
			options.Scanner = f.options.Scanner
		}
		if options.Stage == nil {
			options.SetPassword = t.SetPassword
		}
		return unlessStuck(ctx, outputTimeout, func() error { return ui.Run(ctx, feed, f.complete(options, feed)) })
	})
}

// complete fills in the screen's options that come from the flags and the feed.
func (f *screenFlags) complete(options ui.Options, feed *live.Feed) ui.Options {
	options.Theme = f.theme
	options.Window = snapshot.Window(f.window)
	options.Bell = f.bell
	options.Past = f.alerts.ring
	options.EventLog = feed.EventLog
	options.WriteNote = noteWriter(options.Operator.Journal)
	return options
}

// showOffline opens the screen on a file. It reads what the file already has, and then follows it.
func (f *screenFlags) showOffline(ctx context.Context, input *sources.Offline, operator *actions.Operator) error {
	if !canDraw(os.Stdout) {
		return (&reportFlags{watchFlags: f.watchFlags, report: defaultReport}).printOffline(ctx, input, 0)
	}
	input.Log.Follow = true
	operator.ReadOnly = true
	f.alerts.ring = &recording.RingBuffer{}
	advance := throttledAdvance()
	onBucket := func(feed *live.Feed, end time.Time) bool {
		advance(feed, end)
		return true
	}
	return f.read(ctx, input, onBucket, func(ctx context.Context, r *offlineFeed) error {
		return unlessStuck(ctx, outputTimeout, func() error { return ui.Run(ctx, r, f.complete(ui.Options{Operator: operator}, r.Feed)) })
	})
}

func canDraw(f *os.File) bool { return isTerminal(f) && os.Getenv("TERM") != "dumb" }
