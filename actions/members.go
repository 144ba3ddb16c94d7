package actions

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/split"
)

var errWritten = errors.New("the original was written to during the copy")

// splitCollection starts afresh on each attempt, since the original may have changed in between.
func (r *run) splitCollection(ctx context.Context, change *journal.Split) error {
	if len(change.Parts) == 0 {
		return r.removeShards(ctx, change.Former)
	}
	if r.Request.Action == Finish {
		if err := r.removeShards(ctx, change.Parts); err != nil {
			return err
		}
	}
	err := r.copyMembers(ctx, change)
	if errors.Is(err, errWritten) && r.removeShards(ctx, change.Parts) == nil {
		r.wrote = false
	}
	return err
}

func (r *run) removeShards(ctx context.Context, names [][]byte) error {
	for _, name := range stringsOf(names) {
		if err := r.writeTo(ctx, r.site.primaryOf(ctx, name), redis.NewCmd(ctx, "UNLINK", name)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) copyMembers(ctx context.Context, change *journal.Split) error {
	key, names, c := string(change.Key), stringsOf(change.Parts), collections[change.Type]
	// WATCH catches a writer too rare for the sample. It holds only on its own connection.
	source := r.site.singleConnection(r.site.primaryOf(ctx, key))
	defer source.client.Close()
	length, memory := redis.NewIntCmd(ctx, c.length, key), redis.NewIntCmd(ctx, "MEMORY", "USAGE", key)
	if err := source.require(ctx, redis.NewCmd(ctx, "WATCH", key), length, memory); err != nil {
		return err
	}
	const mostMembers, mostBytes = 500, 256 << 10
	count, total := min(max(mostBytes*length.Val()/max(memory.Val(), 1), 1), mostMembers), int(length.Val())
	for cursor, done := uint64(0), 0; ; {
		began, page := time.Now(), redis.NewScanCmd(ctx, nil, c.scan, key, cursor, "COUNT", count)
		if err := source.require(ctx, page); err != nil {
			return err
		}
		words, next := page.Val()
		if err := r.addMembers(ctx, c, names, words); err != nil {
			return err
		}
		if cursor, done = next, done+len(words)/c.words; cursor == 0 {
			break
		}
		r.progress("copying members", min(done, total-1), total)
		// The servers get as much time again for their own work.
		time.Sleep(min(time.Since(began), 5*time.Millisecond))
	}
	r.progress("copying members", total, total)
	unchanged := redis.NewCmd(ctx, "EXEC")
	if err := source.require(ctx, redis.NewCmd(ctx, "MULTI"), redis.NewCmd(ctx, "EXISTS", key), unchanged); err != nil {
		return err
	} else if unchanged.Err() != nil {
		return errWritten
	}
	return nil
}

// addMembers takes one round trip to each node.
func (r *run) addMembers(ctx context.Context, c collection, names, words []string) error {
	commands := make([][]any, len(names))
	for member := range slices.Chunk(words, c.words) {
		at := split.ShardOf(member[0], len(names))
		if commands[at] == nil {
			commands[at] = []any{c.add, names[at]}
		}
		for _, word := range member {
			commands[at] = append(commands[at], word)
		}
	}
	byNode := map[*node][]redis.Cmder{}
	for at, command := range commands {
		if command != nil {
			n := r.site.primaryOf(ctx, names[at])
			byNode[n] = append(byNode[n], redis.NewCmd(ctx, command...))
		}
	}
	for n, cmds := range byNode {
		if err := r.writeTo(ctx, n, cmds...); err != nil {
			return err
		}
	}
	return nil
}
