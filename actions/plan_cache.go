package actions

import (
	"context"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Cache has applications keep a key's value in their own memory.
const Cache Action = "cache"

var cacheRemedy = Remedy{
	Action:           Cache,
	Help:             "Have applications serve a key's reads from their own memory",
	Settings:         []*Setting{staleSetting, forSetting},
	defaults:         Settings{Stale: 2 * time.Second, For: defaultLifetime},
	worksWithoutNode: true,
	plan:             planCache,
}

func planCache(ctx context.Context, p *planner, k *targetKey) error {
	p.plan.Title = "Cache " + keyText(k.name) + " in the applications"
	share := addFollowersLine(ctx, p, rule.Cache, k)
	guardUsage(p, staleHarm, k)
	guardSize(p.plan, k)

	instances := snapshot.Number(p.choices.subscribers.accepting)
	cacheTTL := p.request.Stale
	if k.expires() {
		cacheTTL = max(min(cacheTTL, k.ttl()/3), time.Millisecond)
	}
	// Each instance fetches the value and its TTL again when its entry expires, and after each write.
	const commandsPerFill = 2
	fills := instances * commandsPerFill * snapshot.Number(1/cacheTTL.Seconds()+k.live.writes)
	addReliefLine(p, k, k.reads()*share-fills, "")
	p.plan.addLine("staleness", "reads may be %s old; a write through the library is seen sooner", units.Exact(p.request.Stale))
	p.plan.addLine("memory", "%s in each instance", units.Bytes(k.bytes))
	return addRule(ctx, p, newRule(ctx, p, rule.Cache, k))
}
