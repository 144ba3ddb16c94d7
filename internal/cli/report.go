package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/live"
	"github.com/keyheat/keyheat/internal/metrics"
	"github.com/keyheat/keyheat/internal/report"
	"github.com/keyheat/keyheat/internal/target"
	"github.com/keyheat/keyheat/model"
)

var defaultReport = report.Options{Duration: 5 * time.Second, Top: 20, Sort: model.ByOps}

type reportFlags struct {
	watchFlags
	report    report.Options
	failOnHot bool
	metrics   string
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
			// A scan is too heavy to start for a setting in a file.
			f.report.Scan = cmd.Flags().Changed("sources") && slices.Contains(f.sourceNames, string(model.LFU))
			if (f.report.Follow || f.report.Scan) && !cmd.Flags().Changed("duration") {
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
	f.report.Sort = defaultReport.Sort
	flags.Var(&choice{(*string)(&f.report.Sort), "ranking", []string{string(model.ByOps), string(model.ByBytes), string(model.ByCPU)}}, "sort", "rank the keys by `FIGURE`: ops, bytes or cpu")
	flags.BoolVar(&f.report.JSON, "json", false, "print JSON")
	flags.BoolVar(&f.report.Markdown, "markdown", false, "print an incident note in Markdown")
	flags.BoolVar(&f.report.Follow, "follow", false, "keep printing the live window, until Ctrl-C or --duration")
	flags.StringVar(&f.metrics, "metrics", "", "with --follow, serve Prometheus metrics at `HOST:PORT`")
	flags.BoolVar(&f.failOnHot, "fail-on-hot", false, "exit with 3 if a key or hash tag is hot, or 4 if keys cannot be seen")
	where.register(flags)
	f.register(flags)
	f.alerts.register(flags)
	return cmd
}

func (f *reportFlags) check() error {
	switch {
	case f.report.Duration < 2*model.Tick:
		return usage(errors.New("--duration is too short to sample: use 500ms or more"))
	case f.report.Top < 1:
		return usage(errors.New("--top must be 1 or more"))
	case f.report.Markdown && (f.report.JSON || f.report.Follow):
		return usage(errors.New("--markdown prints one note at the end, so it goes with neither --json nor --follow"))
	case f.metrics != "" && !f.report.Follow:
		return usage(errors.New("--metrics serves for as long as the report runs: add --follow"))
	}
	return f.watchFlags.check()
}

func (f *reportFlags) print(ctx context.Context, t *target.Target) error {
	f.report.Progress, f.report.ProgressInPlace = os.Stderr, canDraw(os.Stderr)
	f.report.Changes = func(s *model.Snapshot) []*journal.Entry {
		j, _ := journal.Default() // without one, there are no changes to tell of
		return changesAround(j, s, s.Time, s.Time)
	}
	var listener net.Listener
	if f.metrics != "" {
		var err error
		if listener, err = net.Listen("tcp", f.metrics); err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		defer listener.Close()
		fmt.Fprintf(os.Stderr, "keyheat: serving metrics at http://%s/metrics\n", listener.Addr())
	}
	if f.report.Scan {
		f.options.Scanner.Start()
	}
	f.alerts.loud = true
	return f.watch(ctx, t, math.MaxInt64, func(ctx context.Context, feed *live.Feed) error {
		if listener != nil {
			defer metrics.Serve(listener, func() *model.Snapshot { return feed.Snapshot(time.Now(), model.Live) }, f.report.Top)()
		}
		outcome, err := report.Run(ctx, feed, os.Stdout, f.report)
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
