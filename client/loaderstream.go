package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
)

// The fields of an entry. docs/reference/types.md describes them.
const (
	keyField     = "key"
	deletedField = "deleted"
	// markerField is in an entry that only gives readers a place to start from.
	markerField = "marker"
)

// invalidationStream carries one loader's invalidations in a capped Redis Stream.
type invalidationStream struct {
	heat         *Heat
	invalidator  *loaderInvalidator
	loader       anyLoader
	name, prefix string
	length       int64

	// lastRead is the id of an entry that has been dealt with. While the stream still has that entry, it has all the later ones.
	lastRead string
}

// add appends an invalidation. deleted says whether the key is known to be gone from Redis.
func (s *invalidationStream) add(ctx context.Context, key string, deleted bool) error {
	values := []string{keyField, key}
	if deleted {
		values = append(values, deletedField, "1")
	}
	return s.heat.rdb.XAdd(ctx, &redis.XAddArgs{Stream: s.name, MaxLen: s.length, Approx: true, Values: values}).Err()
}

// checkpoint names the key that holds the id of the last entry whose key some process has deleted from Redis.
func (s *invalidationStream) checkpoint() string { return s.name + ":deleted:" + s.prefix }

// follow reads the stream until the Heat is closed.
func (s *invalidationStream) follow() {
	const retry, retryRefused = 500 * time.Millisecond, 10 * time.Second
	ctx := s.heat.engine.Tasks.Context()
	for {
		wait := retry/2 + rand.N(retry)
		if s.heat.engine.Problems.AddRefusal("a loader cannot follow its stream", s.readUntilError(ctx)) {
			wait = retryRefused
		}
		if !engine.Sleep(ctx, wait) {
			return
		}
	}
}

func (s *invalidationStream) readUntilError(ctx context.Context) error {
	const batchSize, blockFor = 1000, 5 * time.Second
	server, err := s.heat.engine.Aux.Dedicated(ctx, s.name)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if s.lastRead == "" {
		err = s.start(ctx, server)
	} else {
		err = s.checkForGap(ctx, server, s.lastRead)
	}
	for err == nil {
		from := s.lastRead
		var streams []redis.XStream
		streams, err = server.XRead(ctx, &redis.XReadArgs{Streams: []string{s.name, from}, Count: batchSize, Block: blockFor}).Result()
		if len(streams) > 0 {
			err = s.apply(ctx, streams[0].Messages)
		}
		if isValueOrNil(err) {
			// Even a process that stays connected can fall behind.
			err = s.checkForGap(ctx, server, from)
		}
	}
	return err
}

// start begins at the checkpoint, so that what was invalidated while no process ran is deleted from Redis too.
func (s *invalidationStream) start(ctx context.Context, server *redis.Client) error {
	checkpoint, err := s.heat.rdb.Get(ctx, s.checkpoint()).Result()
	if errors.Is(err, redis.Nil) || err == nil && parseStreamID(checkpoint) == (streamID{}) {
		return s.startAtOldest(ctx, server)
	} else if err != nil {
		return err
	}
	s.lastRead = checkpoint
	return s.checkForGap(ctx, server, checkpoint)
}

// checkForGap forgets everything if the stream has lost the entry, and so may have lost later ones that were never read.
func (s *invalidationStream) checkForGap(ctx context.Context, server *redis.Client, id string) error {
	found, err := server.XRange(ctx, s.name, id, id).Result()
	if err != nil || len(found) > 0 {
		return err
	}
	if err := s.startAtOldest(ctx, server); err != nil {
		return err
	}
	s.loader.forgetAll()
	return nil
}

// startAtOldest deals with the stream's oldest entry, which it adds if there is none.
func (s *invalidationStream) startAtOldest(ctx context.Context, server *redis.Client) error {
	oldest, err := server.XRangeN(ctx, s.name, "-", "+", 1).Result()
	if err != nil {
		return err
	} else if len(oldest) > 0 {
		return s.apply(ctx, oldest)
	}
	if err := server.XAdd(ctx, &redis.XAddArgs{Stream: s.name, Values: []string{markerField, "1"}}).Err(); err != nil {
		return err
	}
	// Somebody else's entry may have come first.
	return s.startAtOldest(ctx, server)
}

// apply invalidates the entries' keys. It heeds only those of its loader, so the stream cannot be used to delete any other.
func (s *invalidationStream) apply(ctx context.Context, entries []redis.XMessage) error {
	var keys []string
	var notDeleted []redis.XMessage
	for _, entry := range entries {
		if key, _ := entry.Values[keyField].(string); s.loader.owns(key) {
			keys = append(keys, key)
			if entry.Values[deletedField] != "1" {
				notDeleted = append(notDeleted, entry)
			}
		}
	}
	// Forgetting comes last, so that no Get brings the old value back from Redis.
	err := s.deleteFromRedis(ctx, notDeleted)
	for _, key := range keys {
		s.loader.forget(key)
	}
	if err == nil {
		s.lastRead = entries[len(entries)-1].ID
	}
	return err
}

// deleteFromRedis leaves out the entries that another process has seen to, since their keys may hold new values by now.
func (s *invalidationStream) deleteFromRedis(ctx context.Context, entries []redis.XMessage) error {
	if len(entries) == 0 {
		return nil
	}
	checkpoint, err := s.heat.rdb.Get(ctx, s.checkpoint()).Result()
	if !isValueOrNil(err) {
		return err
	}
	keys := keysAfter(checkpoint, entries)
	if len(keys) == 0 {
		return nil
	}
	pipe := s.heat.rdb.Pipeline()
	for _, key := range keys {
		pipe.Del(ctx, key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	// Every process gets an entry at the same moment. A second delete goes to all of them, so only the first to record it makes that.
	before, err := s.heat.rdb.SetArgs(ctx, s.checkpoint(), entries[len(entries)-1].ID, redis.SetArgs{Get: true}).Result()
	s.heat.engine.Problems.AddRefusal("a loader cannot record how far its stream has been read", err)
	for _, key := range keysAfter(cmp.Or(before, checkpoint), entries) {
		s.invalidator.deleteAgainLater(key)
	}
	return nil
}

func keysAfter(id string, entries []redis.XMessage) (keys []string) {
	after := parseStreamID(id)
	for _, entry := range entries {
		if parseStreamID(entry.ID).compare(after) > 0 {
			keys = append(keys, entry.Values[keyField].(string))
		}
	}
	return keys
}

type streamID struct{ ms, sequence uint64 }

// parseStreamID returns the least id for text that is none.
func parseStreamID(text string) (id streamID) {
	if _, err := fmt.Sscanf(text, "%d-%d", &id.ms, &id.sequence); err != nil {
		return streamID{}
	}
	return id
}

func (id streamID) compare(other streamID) int {
	return cmp.Or(cmp.Compare(id.ms, other.ms), cmp.Compare(id.sequence, other.sequence))
}
