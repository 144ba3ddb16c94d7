package sources

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/capture"
	"github.com/keyheat/keyheat/sources/logfile"
	"github.com/keyheat/keyheat/sources/passive"
)

// Offline is a capture file or a log that is read with no server. Its model keeps the input's own time.
type Offline struct {
	// Pcap is a path, or - for stdin. Without it, Log is read.
	Pcap string
	Log  logfile.Options
	DB   int
	// Server, if set, is the only one in a capture that counts. With no host, it is any on the port.
	Server   string
	Backends []target.Backend
	// Open and BucketClosed are as in passive.Options.
	Open         func(start time.Time) *model.Model
	BucketClosed func(end time.Time) (more bool)
}

// Name is what messages call the input.
func (o *Offline) Name() string { return inputName(cmp.Or(o.Pcap, o.Log.Path)) }

// Start reads in the background. At the end, ended gets nil, or why some or all of the input could not be read.
func (o *Offline) Start(ctx context.Context) (aggregator *passive.Aggregator, ended <-chan error, err error) {
	open := o.openLog
	if o.Pcap != "" {
		open = o.openPcap
	}
	aggregator, read, err := open(ctx, passive.Options{Name: o.Name(), DB: o.DB, Open: o.Open, BucketClosed: o.BucketClosed})
	if err != nil {
		return nil, nil, inputError(o.Name(), err)
	}
	done := make(chan error, 1)
	go aggregator.KeepTime(ctx)
	go func() {
		err := read()
		aggregator.End()
		if err != nil {
			err = inputError(o.Name(), err)
		}
		done <- err
	}()
	return aggregator, done, nil
}

func (o *Offline) openLog(ctx context.Context, options passive.Options) (*passive.Aggregator, func() error, error) {
	options.Source = snapshot.Log
	aggregator, wanted := passive.New(options), o.Log
	wanted.Node = func(named string) string {
		return escape.Text(fmt.Sprintf("%.64s", cmp.Or(named, filepath.Base(o.Name()))))
	}
	log, err := logfile.Open(wanted, aggregator)
	return aggregator, func() error { return log.Read(ctx) }, err
}

func (o *Offline) openPcap(ctx context.Context, options passive.Options) (_ *passive.Aggregator, read func() error, err error) {
	var wanted capture.Options
	if o.Server != "" {
		servers := map[string]capture.Server{o.Server: {}}
		if len(o.Backends) > 0 {
			wanted.Backends = passive.NewBackendMap()
			servers[o.Server] = capture.Server{Addr: o.Server}
			options.Proxy = o.Server
			options.NodeOf = wanted.Backends.Of
		}
		for _, backend := range o.Backends {
			servers[backend.Addr] = capture.Server{Addr: backend.Addr, Backend: true}
		}
		wanted.Servers = &capture.Servers{}
		wanted.Servers.Set(ctx, servers)
	}
	file := os.Stdin
	if o.Pcap != logfile.Stdin {
		file, err = os.Open(o.Pcap)
		if err != nil {
			return nil, nil, err
		}
	}
	options.Source = snapshot.Capture
	aggregator := passive.New(options)
	if about, err := file.Stat(); err == nil && !about.Mode().IsRegular() {
		aggregator.Resume()
	}
	return aggregator, func() error {
		defer file.Close()
		return capture.Read(file, wanted, aggregator)
	}, nil
}
