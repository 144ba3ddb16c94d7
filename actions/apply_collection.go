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

// collectionApplier copies the members of a set or a hash into its parts, or deletes the parts.
type collectionApplier struct{ *attempt }

// apply starts afresh on each attempt, since the original may have changed in between.
func (a collectionApplier) apply(ctx context.Context, change *journal.Split) error {
	if len(change.Parts) == 0 {
		return a.deleteParts(ctx, change.Former)
	}
	if a.finishing {
		if err := a.deleteParts(ctx, change.Parts); err != nil {
			return err
		}
	}
	err := a.copyMembers(ctx, change)
	if errors.Is(err, errWritten) && a.deleteParts(ctx, change.Parts) == nil {
		a.wrote = false
	}
	return err
}

func (a collectionApplier) deleteParts(ctx context.Context, names [][]byte) error {
	for _, name := range toStrings(names) {
		if err := a.writeTo(ctx, a.conn.primaryOf(ctx, name), redis.NewCmd(ctx, "UNLINK", name)); err != nil {
			return err
		}
	}
	return nil
}

// copyMembers scans the original and adds each member to its part. It returns errWritten if the original changed meanwhile.
func (a collectionApplier) copyMembers(ctx context.Context, change *journal.Split) error {
	key := string(change.Key)
	names := toStrings(change.Parts)
	c := collections[change.Type]
	// WATCH catches a writer too rare for the sample. It holds only on its own connection.
	source := a.conn.singleConnection(a.conn.primaryOf(ctx, key))
	defer source.client.Close()
	length, memory := redis.NewIntCmd(ctx, c.length, key), redis.NewIntCmd(ctx, "MEMORY", "USAGE", key)
	if err := source.doAll(ctx, redis.NewCmd(ctx, "WATCH", key), length, memory); err != nil {
		return err
	}
	const maxPageMembers, maxPageBytes = 500, 256 << 10
	count := min(max(maxPageBytes*length.Val()/max(memory.Val(), 1), 1), maxPageMembers)
	total := int(length.Val())
	for cursor, done := uint64(0), 0; ; {
		began := time.Now()
		page := redis.NewScanCmd(ctx, nil, c.scan, key, cursor, "COUNT", count)
		if err := source.doAll(ctx, page); err != nil {
			return err
		}
		words, next := page.Val()
		if err := a.addMembers(ctx, c, names, words); err != nil {
			return err
		}
		cursor = next
		done += len(words) / c.words
		if cursor == 0 {
			break
		}
		a.operator.reportProgress("copying members", min(done, total-1), total)
		// Pausing for as long as the page took leaves the servers time for their own work.
		time.Sleep(min(time.Since(began), 5*time.Millisecond))
	}
	a.operator.reportProgress("copying members", total, total)
	unchanged := redis.NewCmd(ctx, "EXEC")
	if err := source.doAll(ctx, redis.NewCmd(ctx, "MULTI"), redis.NewCmd(ctx, "EXISTS", key), unchanged); err != nil {
		return err
	} else if unchanged.Err() != nil {
		return errWritten
	}
	return nil
}

// addMembers adds one page of the scan to the parts, with one round trip to each node.
func (a collectionApplier) addMembers(ctx context.Context, c collection, names, words []string) error {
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
			n := a.conn.primaryOf(ctx, names[at])
			byNode[n] = append(byNode[n], redis.NewCmd(ctx, command...))
		}
	}
	for n, cmds := range byNode {
		if err := a.writeTo(ctx, n, cmds...); err != nil {
			return err
		}
	}
	return nil
}
