package localserver

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/slot"
)

// Cluster is a running cluster. Replicas[i] follows Primaries[i], if it has one.
type Cluster struct {
	Primaries, Replicas []*Server
}

// Servers lists the primaries, then the replicas.
func (c *Cluster) Servers() []*Server { return slices.Concat(c.Primaries, c.Replicas) }

// Stop kills every server.
func (c *Cluster) Stop() {
	for _, s := range c.Servers() {
		s.Stop()
	}
}

// StartCluster runs a cluster with its slots spread evenly, and returns when
// every node serves. There is at most one replica for each primary.
func StartCluster(ctx context.Context, options Options, primaries, replicas int) (*Cluster, error) {
	options.Config = append([]string{"cluster-enabled yes"}, options.Config...)
	c := &Cluster{}
	var clients []*redis.Client
	for i := range primaries + replicas {
		s, err := Start(ctx, options)
		if err != nil {
			c.Stop()
			return nil, err
		}
		if i < primaries {
			c.Primaries = append(c.Primaries, s)
		} else {
			c.Replicas = append(c.Replicas, s)
		}
		client := s.Client()
		defer client.Close()
		clients = append(clients, client)
	}
	if err := c.form(ctx, clients); err != nil {
		c.Stop()
		return nil, fmt.Errorf("forming the cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) form(ctx context.Context, clients []*redis.Client) error {
	count := len(c.Primaries)
	for i, client := range clients[:count] {
		if err := client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err(); err != nil {
			return err
		}
		if err := client.ClusterAddSlotsRange(ctx, i*slot.Count/count, (i+1)*slot.Count/count-1).Err(); err != nil {
			return err
		}
	}
	// Introducing every pair is much quicker than waiting for gossip.
	for i, client := range clients {
		for _, other := range c.Servers()[:i] {
			if err := client.ClusterMeet(ctx, "127.0.0.1", strconv.Itoa(other.Port)).Err(); err != nil {
				return err
			}
		}
	}
	for i, replica := range clients[count:] {
		id, err := clients[i].Do(ctx, "CLUSTER", "MYID").Text()
		if err != nil {
			return err
		}
		if err := await(ctx, func() error { return replica.ClusterReplicate(ctx, id).Err() }); err != nil {
			return err
		}
	}
	for i, client := range clients {
		err := await(ctx, func() error {
			state := client.ClusterInfo(ctx).Val() + client.Info(ctx, "replication").Val()
			if !strings.Contains(state, "cluster_state:ok") || strings.Contains(state, "master_link_status:down") {
				return fmt.Errorf("%s does not serve yet", c.Servers()[i].Addr)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
