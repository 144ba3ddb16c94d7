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

// collection is the commands for a set or a hash.
type collection struct {
	length, scan, add string
	// words is how many a member takes in a command.
	words int
}

var collections = map[string]collection{"set": {"SCARD", "SSCAN", "SADD", 1}, "hash": {"HLEN", "HSCAN", "HSET", 2}}

func (d *draft) planShards(ctx context.Context, s *subject) error {
	if s.expires() {
		d.objectToExpiry(s)
		return nil
	}
	names := split.Shards(s.key, d.Request.Count)
	if d.guardHolders(ctx, names); d.refused() {
		return nil
	}
	if s.recent.writes > 0 {
		d.object(Refusal, "being-written", "Stop its writers, split it, and then deploy the code that uses the parts.",
			"%s has %s writes a second, which the parts would miss.", brief(s.key), units.Count(s.recent.writes))
	}
	length, byNode := redis.NewIntCmd(ctx, collections[s.keyType].length, s.key), map[*node][]redis.Cmder{}
	for _, name := range names {
		n := d.site.primaryOf(ctx, name)
		byNode[n] = append(byNode[n], redis.NewIntCmd(ctx, "EXISTS", name))
	}
	// A transaction cannot hold a WATCH, so the rehearsal would not find that it is denied.
	watcher := d.site.singleConnection(s.node)
	defer watcher.client.Close()
	if err := d.ask(ctx, watcher, redis.NewCmd(ctx, "WATCH", s.key), length); err != nil || d.refused() {
		return err
	}
	for n, cmds := range byNode {
		if err := d.ask(ctx, n, cmds...); err != nil || d.refused() {
			return err
		}
		if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.(*redis.IntCmd).Val() > 0 }) {
			d.object(Refusal, "foreign-key", "Undo the split that made them.", "Parts of %s exist already on %s, and the application may be using them.", brief(s.key), n.addr)
		} else if !n.hasRoom(s.bytes * snapshot.Number(len(cmds)) / snapshot.Number(len(names))) {
			d.object(Refusal, "low-memory", "", "%s has too little memory free for its parts.", n.addr)
		}
	}
	if s.keyType == "hash" && s.node.info.ExpiringFields {
		d.object(Risk, "expiring-key", "", "%s has hashes whose fields expire. If %s is one, its parts' fields would not.", s.node.addr, brief(s.key))
	}
	if !d.site.isCluster() {
		d.guardRings(ctx, s)
	}
	d.change.Split = &journal.Split{Key: []byte(s.key), Type: s.keyType, Parts: bytesOf(names)}
	d.sayHolders(names)
	d.say("copy", "%s members, a few hundred at a time; if the original is written meanwhile, the parts are removed again", units.Count(float64(length.Val())))
	d.say("memory", "about %s more, since the original is kept", units.Bytes(s.bytes))
	d.say("afterwards", "nothing uses the parts until the application calls heat.%s(key, %d)", map[string]string{"set": "Set", "hash": "Hash"}[s.keyType], len(names))
	return nil
}

func (d *draft) guardRings(ctx context.Context, s *subject) {
	if d.choices.audience == nil {
		d.choices.audience = d.askAudience(ctx, rule.Cache, nil)
	}
	if rings := d.choices.audience.rings; len(rings) > 0 {
		d.object(Refusal, "no-other-primary", "Have the application copy the members, through the library's type.",
			"A ring would look for the parts of %s on its other servers, and is used by %s.", brief(s.key), some(rings))
	}
	d.say("note", "all parts go on this server, so an application that shards its keys itself would not find them")
}

// guardOriginal is for a change that deletes a collection's parts, which by now may be all that there is.
func (d *draft) guardOriginal(ctx context.Context, made *journal.Split) error {
	subjects, err := d.examine(ctx, string(made.Key))
	if err != nil || d.refused() {
		return err
	}
	if s := subjects[0]; s.node.err != nil {
		d.object(Refusal, "unanswering-node", "", "%v.", s.node.err)
	} else if s.keyType != made.Type {
		d.object(Refusal, "missing-key", "Delete them yourself, if they are not wanted.", "The %s %s has gone, so its parts are the only copy.", made.Type, brief(s.key))
	} else {
		d.object(Risk, "parts-in-use", "", "The %d parts are deleted, with whatever the application has written to them. %s is kept.", len(made.Parts), brief(s.key))
	}
	return nil
}

func (d *draft) listShards(ctx context.Context, change *journal.Split) {
	key, c := string(change.Key), collections[change.Type]
	for i, name := range stringsOf(slices.Concat(change.Parts, change.Former)) {
		n, words := d.site.primaryOf(ctx, name), []string{c.add, name, "MEMBERS", "..."}
		if d.needs(n, "UNLINK", name); len(change.Parts) == 0 {
			words = []string{"UNLINK", name}
		} else if i == 0 {
			d.sends(d.site.primaryOf(ctx, key), "(to its end, under WATCH)", c.scan, key, "CURSOR")
		}
		if shown := len(d.Commands); i == 0 {
			d.sends(n, "(and so on for each part)", words...)
		} else {
			d.sends(n, "", words...)
			d.Commands = d.Commands[:shown]
		}
	}
}
