package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/info"
	"github.com/keyheat/keyheat/internal/slot"
	"github.com/keyheat/keyheat/internal/target"
	"github.com/keyheat/keyheat/internal/topology"
	"github.com/keyheat/keyheat/model"
)

// patience is how long a node may take to answer an operator who is waiting.
const patience = 3 * time.Second

// site is the target's nodes as they are at this moment. It has connections of
// its own, so a watcher's stale view or stuck link cannot mislead an action.
type site struct {
	target *target.Target
	roster *topology.Roster
	db     int
	// seed answered a moment ago.
	seed string

	mu    sync.Mutex
	nodes map[string]*node
}

// node is one server, which is asked about itself once.
type node struct {
	addr   string
	target *target.Target
	client *redis.Client

	once sync.Once
	// err is why it cannot be used. What follows is set only without one.
	err  error
	info *info.Info
	// ahead is its clock less this machine's.
	ahead      time.Duration
	clusterIDs []string
	migrating  []int
}

func (o *Operator) open(ctx context.Context, db int) (*site, error) {
	seeds := []string{o.Target.Addr}
	if o.Traffic != nil {
		if live := o.Traffic(model.Live); live.Topology == model.Word(topology.Cluster) {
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
func (s *site) avoid(live *model.Snapshot) {
	if live == nil || !s.isCluster() {
		return
	}
	for _, seen := range live.Nodes {
		if !seen.Up && seen.State != model.Connecting && seen.Addr != s.seed {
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

func (n *node) inspect(ctx context.Context) error {
	if n.addr == "" {
		return errors.New("no primary serves the slot")
	}
	text, now := redis.NewStringCmd(ctx, "INFO"), redis.NewTimeCmd(ctx, "TIME")
	if err := n.require(ctx, text, now); err != nil {
		return err
	}
	n.info, n.ahead = info.Parse(text.Val()), time.Until(now.Val())
	if n.info.Mode != info.Cluster {
		return nil
	}
	members := redis.NewStringCmd(ctx, "CLUSTER", "NODES")
	if err := n.require(ctx, members); err != nil {
		return err
	}
	for line := range strings.Lines(members.Val()) {
		id, _, _ := strings.Cut(line, " ")
		n.clusterIDs = append(n.clusterIDs, id)
	}
	// A node lists only its own migrations.
	for _, match := range migration.FindAllStringSubmatch(members.Val(), -1) {
		number, _ := strconv.Atoi(match[1])
		n.migrating = append(n.migrating, number)
	}
	return nil
}

func (n *node) now() time.Time { return time.Now().Add(n.ahead) }

func (n *node) migrates(key string) bool { return slices.Contains(n.migrating, slot.Of(key)) }

// unanswered is the error of commands that may or may not have run.
type unanswered struct{ error }

// refusal is the error of a command that did not run.
type refusal struct {
	addr, command, words string
}

func (r refusal) Error() string { return fmt.Sprintf("%s refused %s: %s", r.addr, r.command, r.words) }

// forbids reports whether the command will never run for this user.
func (r refusal) forbids() bool {
	return strings.HasPrefix(r.words, "NOPERM") || strings.HasPrefix(r.words, "ERR unknown")
}

// do sends the commands once, in one round trip. A refusal is in the command that was refused.
func (n *node) do(ctx context.Context, cmds ...redis.Cmder) error {
	pipe := n.client.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...) // only queues
	_, _ = pipe.Exec(ctx)               // each command has its own error
	for _, cmd := range cmds {
		if _, refused := target.Refusal(cmd.Err()); cmd.Err() != nil && !refused && !errors.Is(cmd.Err(), redis.Nil) {
			return unanswered{n.target.ExplainLoss(n.addr, cmd.Err())}
		}
	}
	return nil
}

// require is do for commands that must all succeed.
func (n *node) require(ctx context.Context, cmds ...redis.Cmder) error {
	if err := n.do(ctx, cmds...); err != nil {
		return err
	}
	for _, cmd := range cmds {
		if err := n.refusalOf(cmd); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) refusalOf(cmd redis.Cmder) error {
	if words, refused := target.Refusal(cmd.Err()); refused {
		return refusal{n.addr, strings.ToUpper(cmd.Name()), words}
	}
	return nil
}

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
