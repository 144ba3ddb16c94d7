package hotkeys

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

// databaseFinder finds the databases of keys, since Redis's list has only names. A name
// that several databases hold goes to the one that the user watches, or else to the first.
type databaseFinder struct {
	link  *link.Link
	known map[string]int
	since time.Time
}

// assign sets the database of the ranking's keys. It leaves out any that has not
// been looked for yet, because an action must not go to the wrong database.
func (f *databaseFinder) assign(ctx context.Context, server *info.Info, r model.Ranking) model.Ranking {
	const keysAtOnce, maxDatabases, maxKnown, knownFor = 4, 16, 1024, 30 * time.Second
	databases := slices.Clone(server.Databases)
	// INFO leaves out an empty database, where a stampede may be missing its keys.
	if watched := f.link.Target.DB; watched != target.AllDatabases {
		databases = slices.Insert(slices.DeleteFunc(databases, func(db int) bool { return db == watched }), 0, watched)
	}
	if len(databases) == 0 {
		return r
	}
	if len(databases) == 1 {
		for i := range r.Keys {
			r.Keys[i].DB = databases[0]
		}
		return r
	}

	if len(f.known) > maxKnown || time.Since(f.since) > knownFor {
		f.known = map[string]int{}
		f.since = time.Now()
	}
	weight := func(k model.RankedKey) float64 { return k.Bytes/r.Bytes + k.CPU/max(r.CPU, 1e-9) }
	slices.SortFunc(r.Keys, func(a, b model.RankedKey) int { return cmp.Compare(weight(b), weight(a)) })
	var unknown []string
	for _, k := range r.Keys {
		if !f.isKnown(k.Key) && len(unknown) < keysAtOnce {
			unknown = append(unknown, k.Key)
		}
	}
	for _, db := range databases[:min(len(databases), maxDatabases)] {
		unknown = f.lookIn(ctx, server, db, unknown)
	}
	for _, missing := range unknown {
		f.known[missing] = databases[0]
	}
	r.Keys = slices.DeleteFunc(r.Keys, func(k model.RankedKey) bool { return !f.isKnown(k.Key) })
	for i := range r.Keys {
		r.Keys[i].DB = f.known[r.Keys[i].Key]
	}
	return r
}

func (f *databaseFinder) isKnown(key string) bool {
	_, known := f.known[key]
	return known
}

// lookIn returns the keys that the database does not hold.
func (f *databaseFinder) lookIn(ctx context.Context, server *info.Info, db int, keys []string) []string {
	if len(keys) == 0 || !f.link.UseDatabase(ctx, server, db) {
		return keys
	}
	requests := make([]link.Request, len(keys))
	for i, key := range keys {
		requests[i] = f.link.ExistsRequest(ctx, key, func(exists bool) {
			if exists {
				f.known[key] = db
			}
		})
	}
	f.link.Pipeline(ctx, requests)
	return slices.DeleteFunc(keys, f.isKnown)
}
