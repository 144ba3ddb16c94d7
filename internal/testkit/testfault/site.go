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
	// Key is the hot one. It begins on a cluster's first primary.
	Key = "b"
	// Rate is its reads a second. It is written a tenth as often.
	Rate = 3000
)

// Deployment is some servers, each of which keyheat reaches through a relay.
type Deployment struct {
	// Args lead keyheat to it.
	Args    []string
	Servers []*testserver.Server

	t testing.TB
	// hot has the key, and replica follows it. Only a cluster has an other primary.
	hot, replica, other *testserver.Server
	relays              map[*testserver.Server]*relay
	load                *testserver.Load
	passFile            string
	rotations           int
}

const watcher = "user watcher on >password-0 ~* &* +@all"

// NewCluster has three primaries and a replica. It leaves failovers to the faults.
func NewCluster(t testing.TB) *Deployment {
	servers := testserver.StartCluster(t, 3, 1, watcher, "cluster-replica-no-failover yes", "cluster-require-full-coverage no")
	s := &Deployment{t: t, Servers: servers, hot: servers[0], other: servers[1], replica: servers[3]}
	return s.open(servers[2].Addr)
}

// newSentinel has a primary, a replica, and a Sentinel that fails over by itself.
func newSentinel(t testing.TB) *Deployment {
	primary := testserver.Start(t, watcher)
	s := &Deployment{t: t, hot: primary, replica: primary.StartReplica(watcher)}
	s.Servers = []*testserver.Server{s.hot, s.replica}
	sentinel := testserver.StartWith(t, localserver.Options{Sentinel: true, Config: []string{
		fmt.Sprintf("sentinel monitor shop 127.0.0.1 %d 1", primary.Port), "sentinel down-after-milliseconds shop 2000", "sentinel failover-timeout shop 3000",
	}})
	testserver.Eventually(t, "the Sentinel knows the replica", func() bool { return strings.Contains(sentinel.Do("SENTINEL REPLICAS shop"), s.replica.Addr) })
	return s.open(sentinel.Addr)
}

func (s *Deployment) open(addr string) *Deployment {
	s.relays, s.passFile = map[*testserver.Server]*relay{}, filepath.Join(s.t.TempDir(), "password")
	s.Args = []string{addr, "--user", "watcher", "--pass-file", s.passFile}
	for _, server := range s.Servers {
		s.relays[server] = newRelay(s.t, server.Addr)
		s.Args = append(s.Args, "--map", server.Addr+"="+s.relays[server].addr)
	}
	s.writePassword()
	s.drive(s.hot)
	return s
}

func (s *Deployment) password() string { return fmt.Sprint("password-", s.rotations) }

func (s *Deployment) writePassword() {
	if err := os.WriteFile(s.passFile, []byte(s.password()+"\n"), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// drive moves the key's load to a server.
func (s *Deployment) drive(to *testserver.Server) {
	if s.load != nil {
		s.load.Stop()
	}
	s.load = to.Drive(Rate/10, append(slices.Repeat([][]any{{"GET", Key}}, 10), []any{"SET", Key, "value"})...)
}

// Dials counts the connections that keyheat has ever made to each node.
func (s *Deployment) Dials() (counts []int64) {
	for _, server := range s.Servers {
		counts = append(counts, s.relays[server].dials.Load())
	}
	return counts
}

// Open counts the connections that keyheat has.
func (s *Deployment) Open() (count int64) {
	for _, r := range s.relays {
		count += r.open.Load()
	}
	return count
}

// IsRight reports whether every node is well and in its role, and the key is hot where it is, at about its rate.
func (s *Deployment) IsRight(snap *snapshot.Snapshot) bool {
	for _, server := range s.Servers {
		n := snap.Node(server.Addr)
		if n == nil || n.State != snapshot.Up || !n.Ops.Known() || n.Blind != "" || (n.Role == snapshot.Replica) != (server == s.replica) {
			return false
		}
	}
	row := hotOn(snap, s.hot)
	return len(snap.Nodes) == len(s.Servers) && row != nil && row.AgeMs < 1500 && row.Ops > Rate/2 && row.Ops < 2*Rate && !slices.ContainsFunc(snap.Keys, func(other snapshot.Row) bool {
		return other.Hot && other.Node != s.hot.Addr
	})
}

func hotOn(snap *snapshot.Snapshot, server *testserver.Server) *snapshot.Row {
	for i, row := range snap.Keys {
		if row.Text == Key && row.Node == server.Addr && row.Hot {
			return &snap.Keys[i]
		}
	}
	return nil
}
