package client

import (
	"context"
	"errors"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// servers is how the application's client reaches its keys.
type servers interface {
	// meterAll returns nil once every server's client has a meter.
	meterAll(context.Context) error
	// primaryOf returns the options of the client of the key's primary.
	primaryOf(ctx context.Context, key string) (*redis.Options, error)
	groups() []group
	// doubt is called after a server has failed, or has sent a command elsewhere.
	doubt()
}

// group is the servers that share Pub/Sub, and that one keyheat watches.
type group struct {
	id    string
	homes int
	// locate is primaryOf within the group.
	locate func(ctx context.Context, key string) (*redis.Options, error)
}

func loneServer(options *redis.Options) group {
	return group{options.Addr, 1, func(context.Context, string) (*redis.Options, error) { return options, nil }}
}

// meterServers returns nil for a client that it cannot see into, whose commands are only counted.
func (h *Heat) meterServers(rdb redis.UniversalClient) servers {
	switch client := rdb.(type) {
	case clusterClient:
		h.readsReplicas = client.Options().ReadOnly
		return &cluster{client, newMetering(h, client.OnNewNode)}
	case ringClient:
		r := &ring{client}
		m := newMetering(h, client.OnNewNode)
		for _, shard := range client.GetShardClients() {
			m.add(shard)
		}
		m.settle()
		return r
	case interface{ Options() *redis.Options }:
		rdb.AddHook(h.newMeter(rdb, client.Options()))
		return single{client.Options()}
	}
	rdb.AddHook(h.newMeter(rdb, &redis.Options{}))
	h.problems.add("rules are not followed: a %T does not show its servers", rdb)
	return nil
}

var errNoServers = errors.New("the client does not show its servers")

// single is a standalone or a failover client.
type single struct{ options *redis.Options }

func (s single) meterAll(context.Context) error                            { return nil }
func (s single) primaryOf(context.Context, string) (*redis.Options, error) { return s.options, nil }
func (s single) groups() []group                                           { return []group{loneServer(s.options)} }
func (s single) doubt()                                                    {}

// The clients are known by their methods, so that a type which embeds one will do.
type clusterClient interface {
	Options() *redis.ClusterOptions
	OnNewNode(func(*redis.Client))
	ForEachShard(context.Context, func(context.Context, *redis.Client) error) error
	MasterForKey(context.Context, string) (*redis.Client, error)
	ReloadState(context.Context)
}

type cluster struct {
	client   clusterClient
	metering *metering
}

func (c *cluster) meterAll(ctx context.Context) error {
	err := c.client.ForEachShard(ctx, func(_ context.Context, node *redis.Client) error {
		c.metering.add(node)
		return nil
	})
	if err == nil {
		c.metering.settle()
	}
	return err
}

func (c *cluster) primaryOf(ctx context.Context, key string) (*redis.Options, error) {
	return optionsOf(c.client.MasterForKey(ctx, key))
}

func (c *cluster) groups() []group { return []group{{"cluster", rule.HashCount, c.primaryOf}} }
func (c *cluster) doubt()          { c.client.ReloadState(context.Background()) }

type ringClient interface {
	OnNewNode(func(*redis.Client))
	GetShardClients() []*redis.Client
	GetShardClientForKey(string) (*redis.Client, error)
}

type ring struct{ client ringClient }

func (r *ring) meterAll(context.Context) error { return nil }
func (r *ring) doubt()                         {}

func (r *ring) primaryOf(_ context.Context, key string) (*redis.Options, error) {
	return optionsOf(r.client.GetShardClientForKey(key))
}

// groups has one for each shard, since the shards know nothing of each other.
func (r *ring) groups() (groups []group) {
	for _, shard := range r.client.GetShardClients() {
		groups = append(groups, loneServer(shard.Options()))
	}
	return groups
}

func optionsOf(client *redis.Client, err error) (*redis.Options, error) {
	if err != nil {
		return nil, err
	}
	return client.Options(), nil
}

// metering gives each node's client one meter, whether it is new or was there before.
type metering struct {
	heat *Heat
	mu   sync.Mutex
	// done is nil once only new clients are left to meter.
	done map[*redis.Client]bool
}

func newMetering(h *Heat, onNewNode func(func(*redis.Client))) *metering {
	m := &metering{heat: h, done: map[*redis.Client]bool{}}
	onNewNode(m.add)
	return m
}

func (m *metering) add(node *redis.Client) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done[node] || m.heat.ctx.Err() != nil {
		return
	}
	node.AddHook(m.heat.newMeter(node, node.Options()))
	if m.done != nil {
		m.done[node] = true
	}
}

func (m *metering) settle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = nil
}
