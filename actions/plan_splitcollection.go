package actions

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/model/snapshot"
)

// collection holds the names of the commands for a set or a hash.
type collection struct {
	length, scan, add string
	// words is how many arguments one member takes: a hash's field comes with its value.
	words int
}

var collections = map[string]collection{"set": {"SCARD", "SSCAN", "SADD", 1}, "hash": {"HLEN", "HSCAN", "HSET", 2}}

// planCollectionSplit plans copying the members of a set or a hash into parts. The original is kept.
func planCollectionSplit(ctx context.Context, p *planner, k *targetKey) error {
	if k.expires() {
		refuseExpiringKey(p.plan, k)
		return nil
	}
	names := split.Shards(k.name, p.request.Count)
	guardPartNodes(ctx, p, names)
	if p.plan.refused() {
		return nil
	}
	if k.recent.writes > 0 {
		p.plan.addGuard(Refusal, "being-written", "Stop its writers, split it, and then deploy the code that uses the parts.",
			"%s has %s writes a second, which the parts would miss.", keyText(k.name), units.Count(k.recent.writes))
	}
	length := redis.NewIntCmd(ctx, collections[k.keyType].length, k.name)
	byNode := map[*node][]redis.Cmder{}
	for _, name := range names {
		n := p.conn.primaryOf(ctx, name)
		byNode[n] = append(byNode[n], redis.NewIntCmd(ctx, "EXISTS", name))
	}
	// A transaction cannot hold a WATCH, so the ACL dry run would not find that it is denied.
	watcher := p.conn.singleConnection(k.node)
	defer watcher.client.Close()
	if err := p.query(ctx, watcher, redis.NewCmd(ctx, "WATCH", k.name), length); err != nil || p.plan.refused() {
		return err
	}
	for n, cmds := range byNode {
		if err := p.query(ctx, n, cmds...); err != nil || p.plan.refused() {
			return err
		}
		if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.(*redis.IntCmd).Val() > 0 }) {
			p.plan.addGuard(Refusal, "foreign-key", "Undo the split that made them.",
				"Parts of %s exist already on %s, and the application may be using them.", keyText(k.name), n.addr)
		} else if !n.hasRoom(k.bytes * snapshot.Number(len(cmds)) / snapshot.Number(len(names))) {
			p.plan.addGuard(Refusal, "low-memory", "", "%s has too little memory free for its parts.", n.addr)
		}
	}
	if k.keyType == "hash" && k.node.info.ExpiringFields {
		p.plan.addGuard(Risk, "expiring-key", "",
			"%s has hashes whose fields expire. If %s is one, its parts' fields would not.", k.node.addr, keyText(k.name))
	}
	if !p.conn.isCluster() {
		guardRings(ctx, p, k)
	}
	p.change.Split = &journal.Split{Key: []byte(k.name), Type: k.keyType, Parts: toBytes(names)}
	addPartsLine(p, names)
	p.plan.addLine("copy", "%s members, a few hundred at a time; if the original is written meanwhile, the parts are removed again",
		units.Count(float64(length.Val())))
	p.plan.addLine("memory", "about %s more, since the original is kept", units.Bytes(k.bytes))
	method := "Set"
	if k.keyType == "hash" {
		method = "Hash"
	}
	p.plan.addLine("afterwards", "nothing uses the parts until the application calls heat.%s(key, %d)", method, len(names))
	return nil
}

// guardRings refuses a split on a single server if an application uses that server as one shard of a go-redis Ring.
func guardRings(ctx context.Context, p *planner, k *targetKey) {
	if p.choices.subscribers == nil {
		p.choices.subscribers = pollSubscribers(ctx, p, rule.Cache, nil)
	}
	if rings := p.choices.subscribers.rings; len(rings) > 0 {
		p.plan.addGuard(Refusal, "no-other-primary", "Have the application copy the members, through the library's type.",
			"A ring would look for the parts of %s on its other servers, and is used by %s.", keyText(k.name), listText(rings))
	}
	p.plan.addLine("note", "all parts go on this server, so an application that shards its keys itself would not find them")
}

// guardDeletingParts guards a change that deletes a collection's parts, which by now may hold the only copy of its members.
func guardDeletingParts(ctx context.Context, p *planner, made *journal.Split) error {
	keys, err := probeKeys(ctx, p, string(made.Key))
	if err != nil || p.plan.refused() {
		return err
	}
	if k := keys[0]; k.node.err != nil {
		p.plan.refuseUnanswering(k.node)
	} else if k.keyType != made.Type {
		p.plan.addGuard(Refusal, "missing-key", "Delete them yourself, if they are not wanted.",
			"The %s %s has gone, so its parts are the only copy.", made.Type, keyText(k.name))
	} else {
		p.plan.addGuard(Risk, "parts-in-use", "",
			"The %d parts are deleted, with whatever the application has written to them. %s is kept.", len(made.Parts), keyText(k.name))
	}
	return nil
}
