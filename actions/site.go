package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/topology"
	"github.com/keyheat/keyheat/model/snapshot"
)

// patience is how long a node may take to answer an operator who is waiting.
const patience = 3 * time.Second

// site is the target's nodes as they are at this moment. It has connections of
// its own, so a watcher's stale view or stuck link cannot mislead an action.
type site struct {
	target *target.Target
	roster *topology.Topology
	db     int
	// seed answered a moment ago.
	seed string

	mu    sync.Mutex
	nodes map[string]*node
}

func (o *Operator) open(ctx context.Context, db int) (*site, error) {
	seeds := []string{o.Target.Addr}
	if o.Traffic != nil {
		if live := o.Traffic(snapshot.Live); live.Topology == snapshot.OptionalString(topology.Cluster) {
			// The node that the user named may be the very one that is stuck.
			for _, n := range live.Nodes {
				if named := live.Node(o.Target.Addr); n.Up && n.Addr != o.Target.Addr && named != nil && !named.Up {
					seeds = []string{n.Addr}
				} else if n.Up && n.Addr != o.Target.Addr && len(seeds) == 1 {
					seeds = append(seeds, n.Addr)
				}
			}
		}
	}
	return openSite(ctx, o.Target, db, seeds)
}

// openSite asks the seeds in turn. Its error is that of the first.
func openSite(ctx context.Context, given *target.Target, db int, seeds []string) (_ *site, first error) {
	for _, seed := range seeds {
		t := given.Fresh()
		t.Addr, t.DB = seed, db
		attempt, cancel := context.WithTimeout(ctx, patience)
		roster, err := topology.Discover(attempt, t)
		cancel()
		switch {
		case err != nil:
			first = cmp.Or(first, err)
		case roster.ClusterRefusal != nil:
			return nil, fmt.Errorf("%s will not list its cluster, so no action is safe: grant +cluster|nodes", seed)
		default:
			return &site{target: t, roster: roster, db: db, seed: seed, nodes: map[string]*node{}}, nil
		}
	}
	return nil, first
}

// use changes the database. Nodes from before are closed.
func (s *site) use(db int) {
	for addr, n := range s.nodes {
		if db != s.db && n.err == nil {
			_ = n.client.Close()
			delete(s.nodes, addr)
		}
	}
	s.db = db
}

func (s *site) close() {
	for _, n := range s.nodes {
		_ = n.client.Close()
	}
}

// avoid saves waiting for the nodes that are known not to answer.
func (s *site) avoid(live *snapshot.Snapshot) {
	if live == nil || !s.isCluster() {
		return
	}
	for _, seen := range live.Nodes {
		if !seen.Up && seen.State != snapshot.Connecting && seen.Addr != s.seed {
			n := s.unasked(seen.Addr)
			n.once.Do(func() { n.err = errors.New(seen.Problem) })
		}
	}
}

func (s *site) isCluster() bool {
	kind, _ := s.roster.Members()
	return kind == topology.Cluster
}

func (s *site) options(addr string) *redis.Options {
	options := s.target.ClientOptions(addr, s.target.Login)
	options.DB, options.ReadTimeout = s.db, patience
	return options
}

// singleConnection is a node that fails rather than connect again, for commands that depend on those before.
func (s *site) singleConnection(n *node) *node {
	options := s.options(n.addr)
	dial, dialled := options.Dialer, atomic.Bool{}
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dialled.Swap(true) {
			return nil, net.ErrClosed
		}
		return dial(ctx, network, addr)
	}
	return &node{addr: n.addr, target: n.target, client: redis.NewClient(options)}
}

func (s *site) unasked(addr string) *node {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.nodes[addr] == nil {
		s.nodes[addr] = &node{addr: addr, target: s.target, client: redis.NewClient(s.options(addr))}
	}
	return s.nodes[addr]
}

func (s *site) node(ctx context.Context, addr string) *node {
	n := s.unasked(addr)
	n.once.Do(func() { n.err = n.inspect(ctx) })
	return n
}

// all asks the nodes at once, so that those which are stuck cost one wait.
func (s *site) all(ctx context.Context, addrs []string) []*node {
	nodes := make([]*node, len(addrs))
	var asking sync.WaitGroup
	for i, addr := range addrs {
		asking.Go(func() { nodes[i] = s.node(ctx, addr) })
	}
	asking.Wait()
	return nodes
}

func (s *site) primaryOf(ctx context.Context, key string) *node {
	return s.node(ctx, s.roster.PrimaryOf(key))
}

var migration = regexp.MustCompile(`\[(\d+)-[<>]-`)

// witness is a node that answers, for what any node can tell.
func (s *site) witness(ctx context.Context) *node {
	if !s.isCluster() {
		return s.primaryOf(ctx, "")
	}
	primaries := s.roster.Primaries()
	if slices.Contains(primaries, s.seed) {
		primaries = []string{s.seed}
	}
	for _, addr := range primaries {
		if n := s.node(ctx, addr); n.err == nil {
			return n
		}
	}
	return s.node(ctx, s.seed)
}
