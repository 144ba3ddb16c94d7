package client

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// load reads keys into the cache ahead of an event. It spreads them over the
// time that is left, since the whole fleet does the same at once.
func (h *Heat) load(leases []*lease) {
	const keysAtOnce = 50
	h.router.refresh()
	left := (len(leases) + keysAtOnce - 1) / keysAtOnce
	for batch := range slices.Chunk(leases, keysAtOnce) {
		// Through the application's own client, so that the replies are cached as its own would be.
		pipe := h.router.client.Pipeline()
		for _, l := range batch {
			if key := h.ruled.Load().find(string(l.Key)); key != nil && key.rules.Load().cache == l {
				readWhole(h.ctx, pipe, l.Load.Type, key.name)
				h.warmLoaders(key.name)
			}
		}
		if _, err := pipe.Exec(h.ctx); !isReply(err) {
			h.problems.addRefusal("a key is not loaded ahead", err)
		}
		untilDue := time.Duration(batch[0].Load.ByMs-h.clock.unixMs(now())) * time.Millisecond
		if !sleep(h.ctx, untilDue/time.Duration(left)) {
			return
		}
		left--
	}
}

// warmLoaders fills Redis too, if the key is missing there.
func (h *Heat) warmLoaders(key string) {
	for _, loader := range h.loaders.owning(key) {
		if err := loader.warm(h.ctx, key); err != nil {
			h.problems.add("a loader could not load a key ahead: %v", err)
		}
	}
}

func readWhole(ctx context.Context, pipe redis.Pipeliner, keyType, key string) {
	switch keyType {
	case "string":
		pipe.Get(ctx, key)
	case "hash":
		pipe.HGetAll(ctx, key)
	case "set":
		pipe.SMembers(ctx, key)
	case "list":
		pipe.LRange(ctx, key, 0, -1)
	case "zset":
		pipe.ZRange(ctx, key, 0, -1)
	}
}
