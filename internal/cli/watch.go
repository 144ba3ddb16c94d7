package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/keyheat/keyheat/internal/escape"
	"github.com/keyheat/keyheat/internal/rule"
	"github.com/keyheat/keyheat/internal/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources"
	"github.com/keyheat/keyheat/sources/tap"
)

// watchFlags say how to watch, and what counts as hot.
type watchFlags struct {
	sourceNames []string
	options     sources.Options
	thresholds  model.Thresholds
	tap         tapFlags
}

func (f *watchFlags) register(flags *pflag.FlagSet) {
	f.thresholds, f.options.Budget = model.DefaultThresholds(), 0.01
	t, endless := &f.thresholds, math.MaxFloat64
	flags.StringSliceVar(&f.sourceNames, "sources", []string{string(model.Sample)}, "`LIST` of ways to see keys: sample, tap, or none. Only sample sends MONITOR")
	f.tap.register(flags)
	flags.Var(&number{&f.options.Budget, "%", 0.01, 0.1, 25}, "budget", "`PERCENT` of a core that watching may cost each node")
	flags.BoolVar(&f.options.Sample.Unguarded, "unguarded", false, "sample even where a frozen keyheat would leave MONITOR on")
	flags.Var(&number{&t.Share, "%", 0.01, 0, 100}, "hot-share", "a key is hot at this `PERCENT` of its node, given --hot-min-ops")
	flags.Var(&number{&t.MinOps, "", 1, 0, endless}, "hot-min-ops", "`OPS`/s that --hot-share also needs")
	flags.Var(&number{&t.Ops, "", 1, 1, endless}, "hot-ops", "a key is hot at this many `OPS`/s")
	flags.Var(&number{&t.Bandwidth, "", 1e6, 0.001, endless}, "hot-mb", "a key is hot at this many `MB`/s")
	flags.Var(&number{&t.Skew, "x", 1, 1.1, endless}, "skew", "a node is skewed at this `RATIO` to its peers' median")
	f.registerShared(flags)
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
	for _, name := range f.sourceNames {
		switch source := model.Source(strings.TrimSpace(name)); source {
		case model.Sample:
			f.options.Sources = append(f.options.Sources, source)
		case model.TapSource:
			if !f.options.Tap.Wanted() {
				return usage(errors.New("--sources tap needs a place to listen: add --tap pubsub, or --tap unix://PATH"))
			}
		case "none":
		default:
			return usage(fmt.Errorf("--sources has no %q: choose from sample, tap and none", name))
		}
	}
	return nil
}

// watch feeds a model while show runs. It calls show once the target is known
// to be right, or after patience, so that a slow server does not hold a screen
// back. If the target proves wrong, show's context ends.
func (f *watchFlags) watch(ctx context.Context, t *target.Target, patience time.Duration, show func(context.Context, *model.Model) error) error {
	m := model.New(model.Config{Target: escape.Text(t.Addr), Thresholds: f.thresholds, Budget: f.options.Budget, Start: time.Now()})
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
	err := show(ctx, m)
	stop()
	if wrongTarget := <-wrong; wrongTarget != nil {
		return wrongTarget
	}
	return err
}

// number is a flag with bounds. The user writes it in units of scale, with or
// without the suffix.
type number struct {
	value       *float64
	suffix      string
	scale       float64
	least, most float64
}

func (n *number) Type() string { return "number" }

func (n *number) String() string {
	return strconv.FormatFloat(*n.value/n.scale, 'f', -1, 32) + n.suffix
}

func (n *number) Set(text string) error {
	value, err := strconv.ParseFloat(strings.TrimSuffix(text, n.suffix), 64)
	switch {
	case err == nil && value >= n.least && value <= n.most:
		*n.value = value * n.scale
		return nil
	case n.most == math.MaxFloat64:
		return fmt.Errorf("use a number from %v", n.least)
	}
	return fmt.Errorf("use a number from %v to %v", n.least, n.most)
}
