// Package testfault puts real servers through faults, and says what keyheat should
// show of each. The tests check that it does, and the benchmarks how soon.
package testfault

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/redis/localserver"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	// Key is the hot key. It begins on a cluster's first primary.
	Key = "b"
	// Rate is the key's reads a second. It is written a tenth as often.
	Rate = 3000
)

// Deployment is a set of servers, each of which keyheat reaches through a relay.
type Deployment struct {
	// Args are the arguments with which keyheat watches the deployment.
	Args    []string
	Servers []*testserver.Server

	t testing.TB
	// hot has the key, and replica follows hot. other is a second primary, which only a cluster has.
	hot, replica, other *testserver.Server
	relays              map[*testserver.Server]*relay
	load                *testserver.Load
	passFile            string
	rotations           int
}

const watcher = "user watcher on >password-0 ~* &* +@all"

// NewCluster starts three primaries and a replica. Automatic failover is off, so that only a fault causes one.
func NewCluster(t testing.TB) *Deployment {
	servers := testserver.StartCluster(t, 3, 1, watcher, "cluster-replica-no-failover yes", "cluster-require-full-coverage no")
	d := &Deployment{t: t, Servers: servers, hot: servers[0], other: servers[1], replica: servers[3]}
	return d.open(servers[2].Addr)
}

// newSentinel starts a primary, a replica, and a Sentinel that fails over by itself.
func newSentinel(t testing.TB) *Deployment {
	primary := testserver.Start(t, watcher)
	d := &Deployment{t: t, hot: primary, replica: primary.StartReplica(watcher)}
	d.Servers = []*testserver.Server{d.hot, d.replica}
	sentinel := testserver.StartWith(t, localserver.Options{Sentinel: true, Config: []string{
		fmt.Sprintf("sentinel monitor shop 127.0.0.1 %d 1", primary.Port),
		"sentinel down-after-milliseconds shop 2000", "sentinel failover-timeout shop 3000",
	}})
	testserver.Eventually(t, "the Sentinel knows the replica", func() bool {
		return strings.Contains(sentinel.Do("SENTINEL REPLICAS shop"), d.replica.Addr)
	})
	return d.open(sentinel.Addr)
}

func (d *Deployment) open(addr string) *Deployment {
	d.relays = map[*testserver.Server]*relay{}
	d.passFile = filepath.Join(d.t.TempDir(), "password")
	d.Args = []string{addr, "--user", "watcher", "--pass-file", d.passFile}
	for _, server := range d.Servers {
		d.relays[server] = newRelay(d.t, server.Addr)
		d.Args = append(d.Args, "--map", server.Addr+"="+d.relays[server].addr)
	}
	d.writePassword()
	d.drive(d.hot)
	return d
}

func (d *Deployment) password() string { return fmt.Sprint("password-", d.rotations) }

func (d *Deployment) writePassword() {
	if err := os.WriteFile(d.passFile, []byte(d.password()+"\n"), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

// drive moves the key's load to a server.
func (d *Deployment) drive(to *testserver.Server) {
	if d.load != nil {
		d.load.Stop()
	}
	d.load = to.Drive(Rate/10, append(slices.Repeat([][]any{{"GET", Key}}, 10), []any{"SET", Key, "value"})...)
}

// Dials counts the connections that keyheat has ever made to each node.
func (d *Deployment) Dials() (counts []int64) {
	for _, server := range d.Servers {
		counts = append(counts, d.relays[server].dials.Load())
	}
	return counts
}

// Open counts the connections that keyheat has open.
func (d *Deployment) Open() (count int64) {
	for _, r := range d.relays {
		count += r.open.Load()
	}
	return count
}

// IsHealthy reports whether the snapshot shows every node up and in its role,
// and the key hot on its own node only, at about its rate.
func (d *Deployment) IsHealthy(snap *snapshot.Snapshot) bool {
	for _, server := range d.Servers {
		n := snap.Node(server.Addr)
		if n == nil || n.State != snapshot.Up || !n.Ops.Known() || n.Blind != "" || (n.Role == snapshot.Replica) != (server == d.replica) {
			return false
		}
	}
	row := hotOn(snap, d.hot)
	hotElsewhere := slices.ContainsFunc(snap.Keys, func(other snapshot.Row) bool { return other.Hot && other.Node != d.hot.Addr })
	return len(snap.Nodes) == len(d.Servers) && row != nil && row.AgeMs < 1500 && row.Ops > Rate/2 && row.Ops < 2*Rate && !hotElsewhere
}

func hotOn(snap *snapshot.Snapshot, server *testserver.Server) *snapshot.Row {
	for i, row := range snap.Keys {
		if row.Text == Key && row.Node == server.Addr && row.Hot {
			return &snap.Keys[i]
		}
	}
	return nil
}
