package engine

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// followerCensus finds out whether every subscriber of the control channel reports that it tracks its cached keys.
// Older libraries do not, nor does a process that is denied CLIENT TRACKING.
// It asks in the background, since any of the nodes may hang.
type followerCensus struct {
	*shared
	mu sync.Mutex
	// results is by the address of a key's primary.
	results map[string]censusResult
}

type censusResult struct {
	allTrack bool
	until    Instant
	// askedAt is when the count that is under way began, or 0 if there is none.
	askedAt Instant
	// Listing a cluster's nodes costs a reload of its slot map, so the list serves several counts.
	nodes      []*redis.Options
	nodesUntil Instant
}

// allTrack is false if it cannot tell. While pending is set, the answer is worth a short wait.
func (c *followerCensus) allTrack(ctx context.Context, key string) (allTrack, pending bool) {
	const maxResults = 1024
	primary, err := c.servers.PrimaryOf(ctx, key)
	if err != nil {
		return false, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	result := c.results[primary.Addr]
	if Now() < result.until {
		return result.allTrack, false
	}
	if result.askedAt == 0 {
		if c.results == nil || len(c.results) >= maxResults {
			c.results = map[string]censusResult{}
		}
		result.askedAt = Now()
		c.results[primary.Addr] = result
		c.tasks.Go(func() {
			latest := c.count(c.tasks.ctx, key, result)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.results[primary.Addr] = latest
		})
	}
	return false, Now()-result.askedAt < refillInterval/2
}

func (c *followerCensus) count(ctx context.Context, key string, last censusResult) censusResult {
	// In a larger cluster, each writer's asking every node would cost more than the announcements do.
	const lifetime, nodesLifetime, maxNodes = 2 * time.Second, 30 * time.Second, 16
	var err error
	result := censusResult{nodes: last.nodes, nodesUntil: last.nodesUntil}
	if Now() >= result.nodesUntil {
		result.nodes, err = c.servers.BroadcastNodes(ctx, key)
		if err == nil {
			result.nodesUntil = Now() + nodesLifetime
		}
	}
	if err == nil && len(result.nodes) <= maxNodes {
		result.allTrack, err = c.ask(ctx, result.nodes)
	}
	result.until = Now() + lifetime
	if isLastingRefusal(err) {
		result.until = Now() + retryRefused
	}
	return result
}

func (c *followerCensus) ask(ctx context.Context, nodes []*redis.Options) (allTrack bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, auxReadTimeout)
	defer cancel()
	var (
		control, tracking = c.config.Prefix.Control(), c.config.Prefix.Tracking()
		answers           = make([]*redis.MapStringIntCmd, len(nodes))
		asking            sync.WaitGroup
	)
	for i, node := range nodes {
		server, err := c.aux.forServer(node, nil)
		if err != nil {
			return false, err
		}
		asking.Go(func() { answers[i] = server.PubSubNumSub(ctx, control, tracking) })
	}
	asking.Wait()
	for _, answer := range answers {
		if subscribers, err := answer.Result(); err != nil || subscribers[tracking] < subscribers[control] {
			return false, err
		}
	}
	return true, nil
}
