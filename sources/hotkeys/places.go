package hotkeys

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

// places finds the databases of keys, since Redis's list has only names. A name
// that several hold goes to the first, or to the one that the user watches.
type places struct {
	link  *link.Link
	known map[string]int
	since time.Time
}

func (p *places) locate(ctx context.Context, server *info.Info, c model.HotkeysReport) model.HotkeysReport {
	const keysAtOnce, mostDatabases, remembered, rememberedFor = 4, 16, 1024, 30 * time.Second
	databases := slices.Clone(server.Databases)
	// INFO leaves out an empty database, where a stampede may be missing its keys.
	if watched := p.link.Target.DB; watched != target.AllDatabases {
		databases = slices.Insert(slices.DeleteFunc(databases, func(db int) bool { return db == watched }), 0, watched)
	}
	if len(databases) <= 1 {
		for i := range c.Keys {
			c.Keys[i].DB = append(databases, 0)[0]
		}
		return c
	}
	if len(p.known) > remembered || time.Since(p.since) > rememberedFor {
		p.known, p.since = map[string]int{}, time.Now()
	}
	slices.SortFunc(c.Keys, func(a, b model.HotkeysEntry) int {
		return cmp.Compare(b.Bytes/c.Bytes+b.CPU/max(c.CPU, 1e-9), a.Bytes/c.Bytes+a.CPU/max(c.CPU, 1e-9))
	})
	var sought []string
	for _, k := range c.Keys {
		if _, found := p.known[k.Key]; !found && len(sought) < keysAtOnce {
			sought = append(sought, k.Key)
		}
	}
	for _, db := range databases[:min(len(databases), mostDatabases)] {
		sought = p.seek(ctx, server, db, sought)
	}
	for _, missing := range sought {
		p.known[missing] = databases[0]
	}
	// A key is left out until it has been looked for: an action must not go to the wrong database.
	c.Keys = slices.DeleteFunc(c.Keys, func(k model.HotkeysEntry) bool { _, found := p.known[k.Key]; return !found })
	for i := range c.Keys {
		c.Keys[i].DB = p.known[c.Keys[i].Key]
	}
	return c
}

// seek returns the keys that the database does not hold.
func (p *places) seek(ctx context.Context, server *info.Info, db int, keys []string) []string {
	if len(keys) == 0 || !p.link.Enter(ctx, server, db) {
		return keys
	}
	questions := make([]link.Question, len(keys))
	for i, key := range keys {
		questions[i] = link.Question{Feature: link.Type, Cmd: redis.NewCmd(ctx, "TYPE", key), Answer: func(cmd *redis.Cmd) {
			keyType, _ := cmd.Text()
			if p.link.CountLookup(keyType != "none"); keyType != "none" {
				p.known[key] = db
			}
		}}
	}
	p.link.Ask(ctx, questions)
	return slices.DeleteFunc(keys, func(key string) bool { _, found := p.known[key]; return found })
}
