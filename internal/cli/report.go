package cli

import (
	"context"
	"errors"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyheat/keyheat/internal/report"
	"github.com/keyheat/keyheat/internal/target"
	"github.com/keyheat/keyheat/model"
)

var defaultReport = report.Options{Duration: 5 * time.Second, Top: 20}

type reportFlags struct {
	watchFlags
	report    report.Options
	failOnHot bool
}

func reportCommand() *cobra.Command {
	var (
		where targetFlags
		f     reportFlags
	)
	cmd := &cobra.Command{
		Use:   "report [HOST:PORT | URL]",
		Short: "Watch for a while, then print the nodes and their leading keys",
		Args:  atMostOneTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			if f.report.Follow && !cmd.Flags().Changed("duration") {
				f.report.Duration = 0
			}
			t, err := where.resolve(args)
			if err != nil {
				return err
			}
			return f.print(cmd.Context(), t)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.DurationVar(&f.report.Duration, "duration", defaultReport.Duration, "how long to watch")
	flags.IntVar(&f.report.Top, "top", defaultReport.Top, "print the `N` leading keys")
	flags.BoolVar(&f.report.JSON, "json", false, "print JSON")
	flags.BoolVar(&f.report.Follow, "follow", false, "keep printing the live window, until Ctrl-C or --duration")
	flags.BoolVar(&f.failOnHot, "fail-on-hot", false, "exit with 3 if a key is hot, or 4 if keys cannot be seen")
	where.register(flags)
	f.register(flags)
	return cmd
}

func (f *reportFlags) check() error {
	switch {
	case f.report.Duration < 2*model.Tick:
		return usage(errors.New("--duration is too short to sample: use 500ms or more"))
	case f.report.Top < 1:
		return usage(errors.New("--top must be 1 or more"))
	}
	return f.watchFlags.check()
}

func (f *reportFlags) print(ctx context.Context, t *target.Target) error {
	f.report.Progress, f.report.ProgressInPlace = os.Stderr, canDraw(os.Stderr)
	return f.watch(ctx, t, math.MaxInt64, func(ctx context.Context, m *model.Model) error {
		outcome, err := report.Run(ctx, m, os.Stdout, f.report)
		switch {
		case err != nil || !f.failOnHot:
			return err
		case outcome.Hot:
			return &exit{status: exitHot}
		case outcome.Blind:
			return &exit{status: exitBlind}
		}
		return nil
	})
}
