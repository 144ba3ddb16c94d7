package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/keyheat/keyheat/internal/escape"
	"github.com/keyheat/keyheat/internal/live"
	"github.com/keyheat/keyheat/internal/rule"
	"github.com/keyheat/keyheat/internal/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources"
	"github.com/keyheat/keyheat/sources/lfu"
	"github.com/keyheat/keyheat/sources/tap"
)

// watchFlags say how to watch, and what counts as hot.
type watchFlags struct {
	sourceNames []string
	options     sources.Options
	thresholds  model.Thresholds
	tap         tapFlags
	alerts      alertFlags
	policy      policy
}

func (f *watchFlags) register(flags *pflag.FlagSet) {
	f.thresholds = model.DefaultThresholds()
	t, endless := &f.thresholds, math.MaxFloat64
	f.registerSources(flags)
	f.tap.register(flags)
	flags.Var(&number{&t.Share, "%", 0.01, 0, 100}, "hot-share", "a key is hot at this `PERCENT` of its node, given --hot-min-ops")
	flags.Var(&number{&t.MinOps, "", 1, 0, endless}, "hot-min-ops", "`OPS`/s that --hot-share also needs")
	flags.Var(&number{&t.Ops, "", 1, 1, endless}, "hot-ops", "a key is hot at this many `OPS`/s")
	flags.Var(&number{&t.Bandwidth, "", 1e6, 0.001, endless}, "hot-mb", "a key is hot at this many `MB`/s")
	flags.Var(&number{&t.Skew, "x", 1, 1.1, endless}, "skew", "a node is skewed at this `RATIO` to its peers' median")
	f.registerShared(flags)
}

func (f *watchFlags) registerSources(flags *pflag.FlagSet) {
	f.options.Budget = 0.01
	flags.StringSliceVar(&f.sourceNames, "sources", []string{"auto"}, "`LIST` of ways to see keys: sample, hotkeys, lfu, tap, none, or auto for those that work. Only sample sends MONITOR")
	flags.Var(&number{&f.options.Budget, "%", 0.01, 0.1, 25}, "budget", "`PERCENT` of a core that watching may cost each node")
	flags.BoolVar(&f.options.Sample.Unguarded, "unguarded", false, "sample even where a frozen keyheat would leave MONITOR on")
}

// registerShared adds the flags that matter to actions even where nothing is watched.
func (f *watchFlags) registerShared(flags *pflag.FlagSet) {
	flags.StringVar(&f.tap.prefix, "prefix", string(rule.DefaultPrefix), "`TEXT` that begins the keys and channels shared with applications")
	flags.BoolVar(&f.options.ReadOnly, "read-only", false, "disable all actions")
}

func (f *watchFlags) check() (err error) {
	if f.options.Tap, err = f.tap.resolve(); err != nil {
		return usage(err)
	}
	if err := f.chooseSources(); err != nil {
		return usage(err)
	}
	if f.policy, err = readPolicy(); err != nil {
		return err
	}
	f.policy.enforce(&f.options)
	return f.alerts.check()
}

func (f *watchFlags) chooseSources() error {
	for _, name := range f.sourceNames {
		switch source := model.Source(strings.TrimSpace(name)); source {
		case "auto":
			f.options.Sources = append(f.options.Sources, model.Sample, model.Hotkeys, model.LFU)
		case model.Sample, model.Hotkeys, model.LFU:
			f.options.Sources, f.options.Chosen = append(f.options.Sources, source), true
		case model.TapSource:
			if !f.options.Tap.Wanted() {
				return errors.New("--sources tap needs a place to listen: add --tap pubsub, or --tap unix://PATH")
			}
		case "none":
		default:
			return fmt.Errorf("--sources has no %q: choose from sample, hotkeys, lfu, tap, none and auto", name)
		}
	}
	if slices.Contains(f.options.Sources, model.LFU) {
		f.options.Scanner = &lfu.Scanner{}
	}
	return nil
}

// watch feeds a model while show runs. It calls show once the target is known
// to be right, or after patience, so that a slow server does not hold a screen
// back. If the target proves wrong, show's context ends.
func (f *watchFlags) watch(ctx context.Context, t *target.Target, patience time.Duration, show func(context.Context, *live.Feed) error) (err error) {
	m := model.New(model.Config{Target: escape.Text(t.Addr), Thresholds: f.thresholds, Budget: f.options.Budget, Start: time.Now()})
	f.alerts.MinOps = f.thresholds.MinOps
	feed := live.New(m, f.alerts.Alerts)
	disconnect, err := f.alerts.connect(feed, escape.Text(t.Addr))
	if err != nil {
		return err
	}
	var feeding sync.WaitGroup
	defer func() {
		feeding.Wait()
		err = cmp.Or(err, disconnect())
	}()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	started, wrong := make(chan struct{}), make(chan error, 1)
	go func() {
		err := sources.Watch(ctx, t, m, f.options, func() { close(started) })
		if errors.Is(err, tap.ErrNoToken) {
			err = usage(err)
		}
		wrong <- err
		stop()
	}()
	select {
	case <-started:
	case <-time.After(patience):
	case <-ctx.Done():
		return <-wrong
	}
	feeding.Go(func() { feed.Run(ctx) })
	err = show(ctx, feed)
	stop()
	if wrongTarget := <-wrong; wrongTarget != nil {
		return wrongTarget
	}
	return err
}
