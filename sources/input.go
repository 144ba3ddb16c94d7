package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/topology"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/capture"
	"github.com/keyheat/keyheat/sources/logfile"
	"github.com/keyheat/keyheat/sources/passive"
)

// input is a capture or a log beside a watched target.
type input struct {
	// aggregator is nil if there is neither.
	aggregator *passive.Aggregator
	// servers is nil without a capture, and captured is what it was last set to.
	servers  *capture.Servers
	captured map[string]capture.Server
}

// open fails only for an input that would never work.
func (in *input) open(ctx context.Context, w *targetWatcher, finder *nodeFinder, running *sync.WaitGroup) error {
	options := passive.Options{DB: w.target.DB, Model: w.model, NodeOf: func(key []byte) string { return finder.PrimaryOf(string(key)) }}
	if w.backends != nil {
		options.Proxy = w.target.Addr
	}
	switch {
	case w.options.uses(snapshot.Capture):
		options.Source = snapshot.Capture
		options.Name = w.options.Interface
		in.aggregator = passive.New(options)
		return in.openCapture(ctx, w, running)
	case !w.options.uses(snapshot.Log):
		return nil
	}

	logOptions := w.options.Log
	logOptions.Follow = true
	logOptions.OnlyNew = true
	logOptions.Node = func(named string) string {
		node, _ := finder.Identify(named, "")
		return cmp.Or(node, options.Proxy)
	}
	options.Source = snapshot.Log
	options.Name = inputName(logOptions.Path)
	in.aggregator = passive.New(options)
	log, err := logfile.Open(logOptions, in.aggregator)
	if err != nil {
		return inputError(options.Name, err)
	}
	running.Go(func() { in.aggregator.KeepTime(ctx) })
	// Nothing can interrupt a read of a pipe, so nothing waits for it. Its error is shown as the input's problem.
	go func() { _ = log.Read(ctx) }()
	return nil
}

func (in *input) openCapture(ctx context.Context, w *targetWatcher, running *sync.WaitGroup) error {
	switch {
	case w.target.TLS != nil:
		return errors.New(w.target.Addr + ": " + capture.NoTLS)
	case target.IsSocket(w.target.Addr):
		return errors.New("a unix socket has no packets to capture: give the server's TCP address, or use --sources sample")
	}
	in.servers = &capture.Servers{Local: true}
	in.setServers(ctx, w, []topology.Member{{Addr: w.target.Addr}})
	options := capture.Options{Servers: in.servers, Own: w.ownConnections.has, Backends: w.backends}
	live, err := capture.Open(w.options.Interface, options, in.aggregator)
	if err == nil {
		running.Go(func() { live.Run(ctx) })
	}
	return err
}

// setServers makes a capture follow the members as they change.
func (in *input) setServers(ctx context.Context, w *targetWatcher, members []topology.Member) {
	if in.servers == nil {
		return
	}
	wanted := map[string]capture.Server{}
	for _, member := range members {
		server := capture.Server{Addr: member.Addr, Backend: w.backends != nil && member.Addr != w.target.Addr}
		wanted[member.Addr] = server
		wanted[w.target.Map.Apply(member.Addr)] = server
	}
	if !maps.Equal(wanted, in.captured) {
		in.captured = wanted
		in.servers.Set(ctx, wanted)
	}
}

func inputName(path string) string {
	if path == logfile.Stdin {
		return "stdin"
	}
	return path
}

// inputError names the input once, though a PathError would name it too.
func inputError(name string, err error) error {
	if pathError, ok := errors.AsType[*os.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
