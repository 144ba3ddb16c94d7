package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/output/live"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources"
	"github.com/keyheat/keyheat/sources/logfile"
)

func (f *watchFlags) registerPcap(flags *pflag.FlagSet) {
	flags.StringVar(&f.pcap, "pcap", "", "read packets from this `FILE`, or - for stdin, and connect to no server")
}

// offline returns nil if a server is to be watched. A log is read by itself unless one is named.
func (f *watchFlags) offline(t *target.Target) (*sources.Offline, error) {
	given := &t.Flags
	hasHost := cmp.Or(given.Argument, given.URL, given.Host, given.Socket) != ""
	named := hasHost || given.Port != "" || t.Behind.Given()
	switch {
	case f.pcap == "" && (f.options.Log.Path == "" || named):
		return nil, nil
	case f.pcap != "" && f.options.Log.Path != "":
		return nil, usage(errors.New("--pcap and --log would count the same commands: give one"))
	case f.pcap != "" && (t.Behind.Stats != "" || target.IsSocket(t.Addr)):
		return nil, usage(errors.New("--pcap connects to nothing: name its servers by their TCP addresses, and a proxy's with --backends"))
	case cmp.Or(f.pcap, f.options.Log.Path) == logfile.Stdin && isTerminal(os.Stdin):
		return nil, usage(errors.New("- stands for what is piped in, as in tcpdump -U -w - port 6379 | keyheat --pcap -"))
	}
	o := &sources.Offline{Pcap: f.pcap, Log: f.options.Log, DB: t.DB, Backends: t.Behind.Backends}
	if _, port, _ := net.SplitHostPort(t.Addr); hasHost && !strings.HasPrefix(given.Argument, ":") {
		o.Server = t.Addr
	} else if named {
		o.Server = ":" + port
	}
	return o, nil
}

// offlineFeed is the feed of a file or a pipe, which keeps the input's own time.
type offlineFeed struct {
	*live.Feed
	now func() time.Time
	// ended is closed once no more will be counted.
	ended chan struct{}
}

// Snapshot returns the window that ends at the input's own present time.
func (r *offlineFeed) Snapshot(_ time.Time, window snapshot.Window) *snapshot.Snapshot {
	return r.Feed.Snapshot(r.now(), window)
}

// NextSnapshot goes by this machine's clock, since it paces the screen.
func (r *offlineFeed) NextSnapshot(now time.Time) time.Time { return now.Add(clock.Tick) }

// read is watch for an offline input. It calls onBucket at the end of each bucket, until that returns false.
// What could be read is shown, so a failure after the first command is only a warning.
func (f *watchFlags) read(
	ctx context.Context, o *sources.Offline, onBucket func(*live.Feed, time.Time) bool, show func(context.Context, *offlineFeed) error,
) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		r          = &offlineFeed{ended: make(chan struct{})}
		opened     = make(chan error, 1)
		disconnect func() error
		name       = escape.Text(o.Name())
	)
	o.Open = func(start time.Time) *model.Model {
		m, feed := f.newFeed(name, start)
		r.Feed = feed
		var err error
		disconnect, err = f.alerts.connect(r.Feed, name)
		opened <- err
		return m
	}
	enough := make(chan error)
	o.BucketClosed = func(end time.Time) bool {
		more := onBucket(r.Feed, end)
		if !more {
			close(enough)
		}
		return more
	}
	aggregator, ended, err := o.Start(ctx)
	if err != nil {
		return err
	}
	var readErr error
	go func() {
		defer close(r.ended)
		select {
		case readErr = <-ended:
		case <-enough:
		case <-ctx.Done():
			// Ctrl-C reaches the program before the pipe too, which then writes its last output.
			select {
			case <-ended:
			case <-time.After(clock.Tick):
			}
		}
		aggregator.Close()
	}()

	if err := awaitFirst(opened, r.ended, name); err != nil {
		stop()
		<-r.ended
		return cmp.Or(readErr, err)
	}
	r.now = aggregator.Now
	err = show(ctx, r)
	stop()
	<-r.ended
	if readErr != nil {
		fmt.Fprintln(os.Stderr, "keyheat:", escape.Text(readErr.Error()))
	}
	return cmp.Or(err, disconnect())
}

// awaitFirst waits for the input's first command. It leaves the terminal alone meanwhile: ssh may be asking for a password on it.
func awaitFirst(opened chan error, ended chan struct{}, name string) error {
	for late := time.After(2 * time.Second); ; {
		select {
		case err := <-opened:
			return err
		case <-late:
			fmt.Fprintln(os.Stderr, "keyheat: waiting for the first command in", name)
		case <-ended:
			if len(opened) == 0 {
				return fmt.Errorf("%s: no command was seen", name)
			}
		}
	}
}

// throttledAdvance returns a function that advances a feed, which is what makes its event log.
// In a long file, it skips calls to keep that to a fifth of the reading time.
func throttledAdvance() func(*live.Feed, time.Time) {
	const unthrottled = 1200
	var (
		taken int
		next  time.Time
	)
	return func(feed *live.Feed, end time.Time) {
		if began := time.Now(); taken < unthrottled || began.After(next) {
			feed.Snapshot(end, snapshot.Live)
			taken++
			next = began.Add(5 * time.Since(began))
		}
	}
}
