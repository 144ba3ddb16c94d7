// Package demo runs a real cluster on this machine, with a shop's load on it.
// keyheat watches it just as it would any other.
package demo

import (
	"context"
	"fmt"
	"sync"

	"github.com/keyheat/keyheat/internal/localserver"
)

// Demo is a running cluster and its load.
type Demo struct {
	// Addr is the address of one of its primaries.
	Addr string

	folder   *folder
	cluster  *localserver.Cluster
	stopLoad context.CancelFunc
	load     sync.WaitGroup
}

// Start returns when the cluster serves and the scenario has begun.
func Start(ctx context.Context, scenario Scenario) (*Demo, error) {
	binary, err := localserver.Binary()
	if err != nil {
		return nil, err
	}
	d := &Demo{}
	if d.folder, err = newFolder(); err != nil {
		return nil, fmt.Errorf("making the demo's folder: %w", err)
	}
	const primaries, replicas = 3, 3
	// The servers listen on 127.0.0.1 only. Protected mode would also turn
	// away the other loopback addresses, which the application calls from.
	options := localserver.Options{Binary: binary, Dir: d.folder.path, Config: []string{"protected-mode no"}}
	if d.cluster, err = localserver.StartCluster(ctx, options, primaries, replicas); err != nil {
		d.folder.remove()
		return nil, err
	}
	d.Addr = d.cluster.Primaries[0].Addr

	ctx, d.stopLoad = context.WithCancel(ctx)
	if err := stockShop(ctx, d.Addr); err != nil {
		d.Stop()
		return nil, fmt.Errorf("filling the demo's cluster: %w", err)
	}
	for number := range appInstances {
		d.load.Go(func() { runApp(ctx, d.Addr, number, scenario) })
	}
	return d, nil
}

// Stop ends the load and the servers, and removes their files.
func (d *Demo) Stop() {
	d.stopLoad()
	d.cluster.Stop()
	d.load.Wait()
	d.folder.remove()
}
