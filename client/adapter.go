package client

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// adapter answers the engine's calls. The hooks that call the engine are the router and the meter.
type adapter struct {
	rdb     redis.UniversalClient
	engine  *engine.Engine
	router  *router
	loaders *loaders
}

func (a *adapter) WhyNotFollow(kind rule.Kind) string { return a.router.whyNotFollow(kind) }
func (a *adapter) RulesApplied()                      { a.router.findNewChains() }
func (a *adapter) KeyChanged(name string)             { a.loaders.forget(name) }
func (a *adapter) ChangesMissed()                     { a.loaders.forgetUnlessReplayed() }

func (a *adapter) Instrument(client *redis.Client, node *engine.Node) {
	client.AddHook(&meter{engine: a.engine, node: node})
}

// Warm reads through the application's own client, so that the replies are cached as its own would be.
func (a *adapter) Warm(ctx context.Context, keys []engine.WarmKey) {
	a.router.findNewChains()
	pipe := a.rdb.Pipeline()
	for _, key := range keys {
		queueWholeRead(ctx, pipe, key)
		// A loader fills Redis too, if the key is missing there.
		for _, loader := range a.loaders.owning(key.Name) {
			if err := loader.warm(ctx, key.Name); err != nil {
				a.engine.Problems.Add("a loader could not load a key ahead: %v", err)
			}
		}
	}
	_, err := pipe.Exec(ctx)
	a.engine.Problems.AddRefusal("a key is not loaded ahead", err)
}

func queueWholeRead(ctx context.Context, pipe redis.Pipeliner, key engine.WarmKey) {
	switch key.Type {
	case "string":
		pipe.Get(ctx, key.Name)
	case "hash":
		pipe.HGetAll(ctx, key.Name)
	case "set":
		pipe.SMembers(ctx, key.Name)
	case "list":
		pipe.LRange(ctx, key.Name, 0, -1)
	case "zset":
		pipe.ZRange(ctx, key.Name, 0, -1)
	}
}
