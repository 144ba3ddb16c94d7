// Package report prints snapshots, for people and for programs.
package report

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/units"
	"github.com/keyheat/keyheat/model"
)

// Options says what to print.
type Options struct {
	// Duration is how long to watch. With Follow, 0 is until ctx ends.
	Duration time.Duration
	Top      int
	JSON     bool
	Follow   bool
	// Progress gets a line that is redrawn if ProgressInPlace, and else printed once.
	Progress        io.Writer
	ProgressInPlace bool
}

// Outcome is what the printed snapshots showed.
type Outcome struct{ Hot, Blind bool }

// Run watches the model and prints to out. If ctx ends early, the report covers
// the time so far.
func Run(ctx context.Context, m *model.Model, out io.Writer, options Options) (Outcome, error) {
	if options.Follow {
		return follow(ctx, m, out, options)
	}
	if !options.ProgressInPlace {
		fmt.Fprintf(options.Progress, "keyheat: watching for %s\n", options.Duration)
	}
	// The snapshots on the way tell the model whose facts and clients to follow.
	began := time.Now()
	for snapshot := range snapshots(ctx, m, model.Whole, options.Duration) {
		if options.ProgressInPlace {
			fmt.Fprintf(options.Progress, "\r\x1b[Kkeyheat: watching, %.0fs of %s, cost %s",
				time.Since(began).Seconds(), options.Duration, units.FinePercent(snapshot.Cost))
		}
	}
	if options.ProgressInPlace {
		fmt.Fprint(options.Progress, "\r\x1b[K")
	}
	var outcome Outcome
	err := options.print(out, m.Snapshot(time.Now(), model.Whole), &outcome)
	return outcome, err
}

func follow(ctx context.Context, m *model.Model, out io.Writer, options Options) (outcome Outcome, err error) {
	var printed time.Time
	for snapshot := range snapshots(ctx, m, model.Live, options.Duration) {
		// People cannot read four tables a second.
		if !options.JSON && (!snapshot.Settled || snapshot.Time.Sub(printed) < time.Second-model.Tick/2) {
			continue
		}
		printed = snapshot.Time
		if err := options.print(out, snapshot, &outcome); err != nil {
			return outcome, err
		}
	}
	return outcome, nil
}

// snapshots yields one for each tick of the duration, which if 0 has no end.
func snapshots(ctx context.Context, m *model.Model, window model.Window, duration time.Duration) func(func(*model.Snapshot) bool) {
	return func(yield func(*model.Snapshot) bool) {
		began := time.Now()
		for next := m.NextSnapshot(began.Add(model.Tick / 2)); ; next = m.NextSnapshot(time.Now()) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(next)):
			}
			if !yield(m.Snapshot(time.Now(), window)) || duration > 0 && next.Sub(began) > duration-model.Tick/2 {
				return
			}
		}
	}
}

func (o Options) print(out io.Writer, snapshot *model.Snapshot, outcome *Outcome) error {
	outcome.Hot = outcome.Hot || snapshot.Has(model.ReadHot, model.WriteHot)
	outcome.Blind = snapshot.Has(model.Blind)

	shown := *snapshot
	shown.Keys = leading(shown.Keys, o.Top)
	if o.JSON {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(&shown)
	}
	text := Text(&shown)
	if o.Follow {
		text += "\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

// leading returns the top rows by demand, so that a key which applications
// serve themselves is not missed. They stay in the order of their rates.
func leading(rows []model.Row, top int) []model.Row {
	rows = slices.Clone(rows)
	slices.SortStableFunc(rows, func(a, b model.Row) int { return cmp.Compare(b.Demand(), a.Demand()) })
	rows = rows[:min(len(rows), top)]
	slices.SortStableFunc(rows, func(a, b model.Row) int { return cmp.Compare(b.Ops, a.Ops) })
	return rows
}
