package client

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/slot"
)

// The clients are known by their methods, so that a type which embeds one will do.
type (
	// singleClient is a standalone or a failover client.
	singleClient interface{ Options() *redis.Options }

	clusterClient interface {
		Options() *redis.ClusterOptions
		OnNewNode(func(*redis.Client))
		ForEachShard(context.Context, func(context.Context, *redis.Client) error) error
		MasterForKey(context.Context, string) (*redis.Client, error)
		SlaveForKey(context.Context, string) (*redis.Client, error)
		ReloadState(context.Context)
	}

	ringClient interface {
		Options() *redis.RingOptions
		OnNewNode(func(*redis.Client))
		GetShardClients() []*redis.Client
		GetShardClientForKey(string) (*redis.Client, error)
	}
)

// meterServers adds a meter to the client of each server. It returns nil
// for a client that it cannot see into, whose commands are only counted.
func meterServers(e *engine.Engine, rdb redis.UniversalClient, sentinel *redis.FailoverOptions) engine.Servers {
	switch client := rdb.(type) {
	case clusterClient:
		return &cluster{client, newNodeMeters(e, client.OnNewNode)}
	case ringClient:
		meters := newNodeMeters(e, client.OnNewNode)
		for _, shard := range client.GetShardClients() {
			meters.add(shard)
		}
		meters.settle()
		return ring{client}
	case singleClient:
		rdb.AddHook(newMeter(e, rdb, client.Options()))
		return single{client.Options(), newSentinels(e, sentinel)}
	}
	rdb.AddHook(newMeter(e, rdb, &redis.Options{}))
	e.Problems.Add("rules are not followed: a %T does not show its servers", rdb)
	return nil
}

// shardFinder returns a function that gives the same answer for keys which one command may name together.
// It returns nil if any keys may.
func shardFinder(rdb redis.UniversalClient) func(key string) string {
	switch client := rdb.(type) {
	case clusterClient:
		return func(key string) string { return strconv.Itoa(slot.Of(key)) }
	case ringClient:
		return func(key string) string {
			if shard, err := client.GetShardClientForKey(key); err == nil {
				return shard.Options().Addr
			}
			return key
		}
	}
	return nil
}

type single struct {
	options *redis.Options
	// sentinels is nil unless the application has given their options.
	sentinels *sentinels
}

func (s single) Ready(context.Context) error                               { return nil }
func (s single) PrimaryOf(context.Context, string) (*redis.Options, error) { return s.options, nil }
func (s single) Groups() []engine.Group                                    { return []engine.Group{engine.SingleServer(s.options)} }
func (s single) IsRing() bool                                              { return false }
func (s single) Reload()                                                   {}

func (s single) BroadcastNodes(context.Context, string) ([]*redis.Options, error) {
	return []*redis.Options{s.options}, nil
}

func (s single) ReplicasOf(ctx context.Context, _ string, inInfo []string) ([]*redis.Options, error) {
	// failoverAddr is what a failover client has for an address. Its dialer always leads to the primary.
	const failoverAddr = "FailoverClient"
	like := *s.options
	if like.Addr == failoverAddr {
		like.Dialer = nil
	}
	if s.sentinels == nil {
		return atAddresses(&like, inInfo), nil
	}
	like.Dialer = s.sentinels.options.Dialer
	return atAddresses(&like, s.sentinels.replicas(ctx, inInfo)), nil
}

// atAddresses returns options like the given ones, for each address.
func atAddresses(like *redis.Options, addrs []string) []*redis.Options {
	all := make([]*redis.Options, len(addrs))
	for i, addr := range addrs {
		all[i] = new(*like)
		all[i].Network = "tcp"
		all[i].Addr = addr
	}
	return all
}

type cluster struct {
	client clusterClient
	meters *nodeMeters
}

func (c *cluster) Ready(ctx context.Context) error {
	err := c.client.ForEachShard(ctx, func(_ context.Context, node *redis.Client) error {
		c.meters.add(node)
		return nil
	})
	if err == nil {
		c.meters.settle()
	}
	return err
}

func (c *cluster) PrimaryOf(ctx context.Context, key string) (*redis.Options, error) {
	return optionsOf(c.client.MasterForKey(ctx, key))
}

// ReplicasOf prefers the addresses at which the client itself would read from them. INFO's may be private to the servers.
func (c *cluster) ReplicasOf(ctx context.Context, key string, inInfo []string) (replicas []*redis.Options, err error) {
	primary, err := c.PrimaryOf(ctx, key)
	// The client shows only one node of a slot at a time, usually at random, from its own map.
	for try := 0; err == nil && len(replicas) < len(inInfo) && try < 16*len(inInfo); try++ {
		var node *redis.Options
		node, err = optionsOf(c.client.SlaveForKey(ctx, key))
		if err == nil && node != primary && !slices.Contains(replicas, node) {
			replicas = append(replicas, node)
		}
	}
	if err == nil && len(replicas) == 0 {
		return atAddresses(primary, inInfo), nil
	}
	return replicas, err
}

func (c *cluster) BroadcastNodes(ctx context.Context, _ string) (nodes []*redis.Options, err error) {
	var mu sync.Mutex
	err = c.client.ForEachShard(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, node.Options())
		return nil
	})
	return nodes, err
}

func (c *cluster) Groups() []engine.Group {
	return []engine.Group{{ID: "cluster", RuleHashes: rule.HashCount, PrimaryOf: c.PrimaryOf}}
}

func (c *cluster) IsRing() bool { return false }
func (c *cluster) Reload()      { c.client.ReloadState(context.Background()) }

type ring struct{ client ringClient }

func (r ring) Ready(context.Context) error { return nil }
func (r ring) IsRing() bool                { return true }
func (r ring) Reload()                     {}

func (r ring) PrimaryOf(_ context.Context, key string) (*redis.Options, error) {
	return optionsOf(r.client.GetShardClientForKey(key))
}

func (r ring) ReplicasOf(ctx context.Context, key string, inInfo []string) ([]*redis.Options, error) {
	primary, err := r.PrimaryOf(ctx, key)
	if err != nil {
		return nil, err
	}
	return atAddresses(primary, inInfo), nil
}

func (r ring) BroadcastNodes(ctx context.Context, key string) ([]*redis.Options, error) {
	primary, err := r.PrimaryOf(ctx, key)
	return []*redis.Options{primary}, err
}

// Groups has one for each shard, since the shards know nothing of each other.
func (r ring) Groups() (groups []engine.Group) {
	for _, shard := range r.client.GetShardClients() {
		groups = append(groups, engine.SingleServer(shard.Options()))
	}
	return groups
}

func optionsOf(client *redis.Client, err error) (*redis.Options, error) {
	if err != nil {
		return nil, err
	}
	return client.Options(), nil
}

// nodeMeters gives each node's client one meter, whether it is new or was there before.
type nodeMeters struct {
	engine *engine.Engine
	mu     sync.Mutex
	// done is nil once only new clients are left to meter.
	done map[*redis.Client]bool
}

func newNodeMeters(e *engine.Engine, onNewNode func(func(*redis.Client))) *nodeMeters {
	m := &nodeMeters{engine: e, done: map[*redis.Client]bool{}}
	onNewNode(m.add)
	return m
}

func (m *nodeMeters) add(node *redis.Client) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done[node] || m.engine.Tasks.Context().Err() != nil {
		return
	}
	node.AddHook(newMeter(m.engine, node, node.Options()))
	if m.done != nil {
		m.done[node] = true
	}
}

func (m *nodeMeters) settle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = nil
}
