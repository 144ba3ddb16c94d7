// Package report prints snapshots, for people and for programs.
package report

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/output/live"
	"github.com/keyheat/keyheat/model"
)

// Options says what to print.
type Options struct {
	// Duration is how long to watch. With Follow or Scan, 0 is until ctx or the scan ends.
	Duration       time.Duration
	Top            int
	Sort           model.Ranking
	JSON, Markdown bool
	Follow         bool
	// Scan is set if one of the LFU counters has been started.
	Scan bool
	// Changes lists those that belong in a note on the snapshot.
	Changes func(*model.Snapshot) []*journal.Entry
	// Progress gets a line that is redrawn if ProgressInPlace, and else printed once.
	Progress        io.Writer
	ProgressInPlace bool
}

// Outcome is what the printed snapshots showed.
type Outcome struct{ Hot, Blind bool }

// Run watches the feed and prints to out. If ctx ends early, the report covers
// the time so far.
func Run(ctx context.Context, feed *live.Feed, out io.Writer, options Options) (outcome Outcome, err error) {
	if options.Follow {
		follower := Follower{Out: out, Options: options}
		for snapshot := range snapshots(ctx, feed, model.Live, options.Duration) {
			if follower.Print(feed, snapshot); follower.Err != nil {
				break
			}
		}
		return follower.Outcome, follower.Err
	}
	options.watch(ctx, feed)
	return Whole(feed, time.Now(), out, options)
}

// Whole prints all that the feed has seen.
func Whole(feed *live.Feed, now time.Time, out io.Writer, options Options) (outcome Outcome, err error) {
	snapshot, story := feed.Snapshot(now, model.Whole), feed.Story()
	snapshot.Events = story.Events
	if outcome.note(snapshot); !outcome.Hot && snapshot.Input != nil && snapshot.Input.Offline && story.Worst != nil {
		// A file's mean can hide the minute for which it was saved.
		if at := slices.IndexFunc(story.Worst.Findings, func(f model.Finding) bool { return f.NamesHeat() }); at >= 0 {
			outcome.Hot, snapshot.WasHot = true, true
			snapshot.Verdict = fmt.Sprintf("On average no key is hot, but at %s: %s --markdown tells that story.", clock(story.Worst.Time), story.Worst.Findings[at].Text)
		}
	}
	if options.Markdown {
		_, err = io.WriteString(out, Note(story, snapshot, options.Changes(snapshot), options.Top))
		return outcome, err
	}
	return outcome, options.print(out, snapshot)
}

// watch takes snapshots on the way, which tell the model whose facts and clients to follow.
func (o Options) watch(ctx context.Context, feed *live.Feed) {
	erase := ""
	switch {
	case o.ProgressInPlace:
		erase = "\r\x1b[K"
		defer fmt.Fprint(o.Progress, erase)
	case o.Duration == 0:
		fmt.Fprintln(o.Progress, "keyheat: scanning the LFU counters; Ctrl-C reports what was found so far")
	default:
		fmt.Fprintf(o.Progress, "keyheat: watching for %s\n", o.Duration)
	}
	began, warned := time.Now(), false
	for snapshot := range snapshots(ctx, feed, model.Whole, o.Duration) {
		progress := fmt.Sprintf("watching, %.0fs of %s", time.Since(began).Seconds(), o.Duration)
		if scan := snapshot.Scan; scan != nil {
			if o.Duration == 0 && scan.State != model.Scanning && time.Since(began) > time.Second {
				return
			}
			if warning := snapshot.ScanWarning(); warning != "" && !warned {
				warned = true
				fmt.Fprintf(o.Progress, "%skeyheat: %s Ctrl-C ends it.\n", erase, warning)
			}
			progress = scan.Text()
		}
		if o.ProgressInPlace {
			fmt.Fprintf(o.Progress, "%skeyheat: %s (cost %s)", erase, progress, units.FinePercent(snapshot.Cost))
		}
	}
}

// Follower prints one live snapshot after another.
type Follower struct {
	Out     io.Writer
	Options Options

	Outcome Outcome
	Err     error
	printed time.Time
}

// Print passes over those that come too soon for people, who cannot read four tables a second.
func (f *Follower) Print(feed *live.Feed, snapshot *model.Snapshot) {
	isLast := snapshot.Input != nil && snapshot.Input.Ended && snapshot.Input.Offline
	if !f.Options.JSON && !isLast && (!snapshot.Settled || snapshot.Time.Sub(f.printed) < time.Second-model.Tick/2) {
		return
	}
	// It has the events of the snapshots that were passed over, too.
	shown := *snapshot
	shown.Events = slices.DeleteFunc(slices.Clone(feed.Story().Events), func(e model.Event) bool { return !e.Time.After(f.printed) || e.Time.After(shown.Time) })
	f.printed = shown.Time
	f.Outcome.note(&shown)
	f.Err = f.Options.print(f.Out, &shown)
}

// snapshots yields one for each tick of the duration, which if 0 has no end.
func snapshots(ctx context.Context, feed *live.Feed, window model.Window, duration time.Duration) func(func(*model.Snapshot) bool) {
	return func(yield func(*model.Snapshot) bool) {
		began := time.Now()
		for next := feed.NextSnapshot(began.Add(model.Tick / 2)); ; next = feed.NextSnapshot(time.Now()) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(next)):
			}
			if !yield(feed.Snapshot(time.Now(), window)) || duration > 0 && next.Sub(began) > duration-model.Tick/2 {
				return
			}
		}
	}
}

func (o *Outcome) note(s *model.Snapshot) {
	o.Hot = o.Hot || slices.ContainsFunc(s.Findings, func(f model.Finding) bool { return f.NamesHeat() })
	o.Blind = s.Has(model.Blind)
}

func (o Options) print(out io.Writer, snapshot *model.Snapshot) error {
	shown := snapshot.Leading(o.Top, o.Top, o.Sort)
	if o.JSON {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(shown)
	}
	text := Text(shown)
	if o.Follow {
		text += "\n"
	} else {
		text += advice(shown) + groups(shown)
	}
	_, err := io.WriteString(out, text)
	return err
}
