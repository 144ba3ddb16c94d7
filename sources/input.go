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

// input is a capture or a log beside a watched target. Its ledger is nil if there is neither.
type input struct {
	ledger *passive.Aggregator
	// servers and listed are nil without a capture.
	servers *capture.Servers
	listed  map[string]capture.Server
	own     ownConnections
}

// openInput fails only for what would never work.
func (f *fleet) openInput(ctx context.Context, locator *locator, running *sync.WaitGroup) error {
	options := passive.Options{DB: f.target.DB, Model: f.model, NodeOf: func(key []byte) string { return locator.PrimaryOf(string(key)) }}
	if f.places != nil {
		options.Router = f.target.Addr
	}
	switch {
	case f.options.uses(snapshot.Capture):
		options.Source, options.Name = snapshot.Capture, f.options.Interface
		f.input.ledger = passive.New(options)
		return f.openCapture(ctx, running)
	case !f.options.uses(snapshot.Log):
		return nil
	}
	wanted := f.options.Log
	wanted.Follow, wanted.OnlyNew, wanted.Node = true, true, func(named string) string {
		node, _ := locator.Identify(named, "")
		return cmp.Or(node, options.Router)
	}
	options.Source, options.Name = snapshot.Log, inputName(wanted.Path)
	f.input.ledger = passive.New(options)
	log, err := logfile.Open(wanted, f.input.ledger)
	if err != nil {
		return explainInput(options.Name, err)
	}
	running.Go(func() { f.input.ledger.KeepTime(ctx) })
	// Nothing can interrupt a read of a pipe. Its error is shown as the input's problem.
	go func() { _ = log.Read(ctx) }()
	return nil
}

func (f *fleet) openCapture(ctx context.Context, running *sync.WaitGroup) error {
	switch {
	case f.target.TLS != nil:
		return errors.New(f.target.Addr + ": " + capture.NoTLS)
	case target.IsSocket(f.target.Addr):
		return errors.New("a unix socket has no packets to capture: give the server's TCP address, or use --sources sample")
	}
	f.input.servers = &capture.Servers{Local: true}
	f.aimCapture(ctx, []topology.Member{{Addr: f.target.Addr}})
	live, err := capture.Open(f.options.Interface, capture.Options{Servers: f.input.servers, Own: f.input.own.has, Backends: f.places}, f.input.ledger)
	if err == nil {
		running.Go(func() { live.Run(ctx) })
	}
	return err
}

// aimCapture follows the members as they change.
func (f *fleet) aimCapture(ctx context.Context, members []topology.Member) {
	if f.input.servers == nil {
		return
	}
	listed := map[string]capture.Server{}
	for _, m := range members {
		server := capture.Server{Addr: m.Addr, Backend: f.places != nil && m.Addr != f.target.Addr}
		listed[m.Addr], listed[f.target.Map.Apply(m.Addr)] = server, server
	}
	if !maps.Equal(listed, f.input.listed) {
		f.input.listed = listed
		f.input.servers.Set(ctx, listed)
	}
}

func inputName(path string) string {
	if path == logfile.Stdin {
		return "stdin"
	}
	return path
}

func explainInput(name string, err error) error {
	if opening, named := errors.AsType[*os.PathError](err); named {
		err = opening.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}
