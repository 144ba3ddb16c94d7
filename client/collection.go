package client

import (
	"context"
	"fmt"
	"maps"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/split"
)

// shards is a collection's keys.
type shards struct {
	rdb   redis.UniversalClient
	names []string
}

func newShards(rdb redis.UniversalClient, key string, count int) (shards, error) {
	if count < 2 || count > split.MaxShards {
		return shards{}, fmt.Errorf("keyheat: a collection has 2 to %d parts, not %d", split.MaxShards, count)
	}
	return shards{rdb, split.Shards(key, count)}, nil
}

func (s shards) of(member string) string { return s.names[split.ShardOf(member, len(s.names))] }

// onEach sends one command to each shard that has members, or with no members to all. A cluster client does that in parallel.
func onEach[C redis.Cmder](ctx context.Context, s shards, members []string, queue func(pipe redis.Pipeliner, shard string, members []string) C) ([]C, error) {
	byShard := map[string][]string{}
	for _, member := range members {
		byShard[s.of(member)] = append(byShard[s.of(member)], member)
	}
	var cmds []C
	pipe := s.rdb.Pipeline()
	for _, name := range s.names {
		if len(members) == 0 || byShard[name] != nil {
			cmds = append(cmds, queue(pipe, name, byShard[name]))
		}
	}
	_, err := pipe.Exec(ctx)
	return cmds, err
}

func sum(cmds []*redis.IntCmd, err error) (total int64, _ error) {
	if err != nil {
		return 0, err
	}
	for _, cmd := range cmds {
		total += cmd.Val()
	}
	return total, nil
}

// Set is a set that is split by member over a fixed number of keys. The key itself
// is not used; keyheat act split copies an existing set into the parts. What
// spans several parts is not atomic, and after an error may have been done in part.
type Set struct{ shards shards }

// Set returns the set of that name. Every caller must give the same number of parts, for good. Keep it for reuse.
func (h *Heat) Set(key string, parts int) (Set, error) {
	s, err := newShards(h.rdb, key, parts)
	return Set{s}, err
}

// Add returns how many of the members are new.
func (s Set) Add(ctx context.Context, member string, more ...string) (int64, error) {
	return sum(onEach(ctx, s.shards, append([]string{member}, more...), func(pipe redis.Pipeliner, shard string, members []string) *redis.IntCmd {
		return pipe.SAdd(ctx, shard, members)
	}))
}

// Remove returns how many of the members were there.
func (s Set) Remove(ctx context.Context, member string, more ...string) (int64, error) {
	return sum(onEach(ctx, s.shards, append([]string{member}, more...), func(pipe redis.Pipeliner, shard string, members []string) *redis.IntCmd {
		return pipe.SRem(ctx, shard, members)
	}))
}

// Contains asks one part.
func (s Set) Contains(ctx context.Context, member string) (bool, error) {
	return s.shards.rdb.SIsMember(ctx, s.shards.of(member), member).Result()
}

// Len asks all parts.
func (s Set) Len(ctx context.Context) (int64, error) {
	return sum(onEach(ctx, s.shards, nil, func(pipe redis.Pipeliner, shard string, _ []string) *redis.IntCmd { return pipe.SCard(ctx, shard) }))
}

// Members reads all parts, and returns the members in no order.
func (s Set) Members(ctx context.Context) (members []string, err error) {
	cmds, err := onEach(ctx, s.shards, nil, func(pipe redis.Pipeliner, shard string, _ []string) *redis.StringSliceCmd {
		return pipe.SMembers(ctx, shard)
	})
	if err != nil {
		return nil, err
	}
	for _, cmd := range cmds {
		members = append(members, cmd.Val()...)
	}
	return members, nil
}

// Hash is a hash that is split by field, as a Set is by member.
type Hash struct{ shards shards }

// Hash returns the hash of that name. Every caller must give the same number of parts, for good. Keep it for reuse.
func (h *Heat) Hash(key string, parts int) (Hash, error) {
	s, err := newShards(h.rdb, key, parts)
	return Hash{s}, err
}

// KeyOf names the part that holds a field, for other commands on it, such as HINCRBY.
func (h Hash) KeyOf(field string) string { return h.shards.of(field) }

// Set writes to one part.
func (h Hash) Set(ctx context.Context, field, value string) error {
	return h.shards.rdb.HSet(ctx, h.shards.of(field), field, value).Err()
}

// Get returns redis.Nil for a field that is not there.
func (h Hash) Get(ctx context.Context, field string) (string, error) {
	return h.shards.rdb.HGet(ctx, h.shards.of(field), field).Result()
}

// Delete returns how many of the fields were there.
func (h Hash) Delete(ctx context.Context, field string, more ...string) (int64, error) {
	return sum(onEach(ctx, h.shards, append([]string{field}, more...), func(pipe redis.Pipeliner, shard string, fields []string) *redis.IntCmd {
		return pipe.HDel(ctx, shard, fields...)
	}))
}

// Len asks all parts.
func (h Hash) Len(ctx context.Context) (int64, error) {
	return sum(onEach(ctx, h.shards, nil, func(pipe redis.Pipeliner, shard string, _ []string) *redis.IntCmd { return pipe.HLen(ctx, shard) }))
}

// All reads all parts.
func (h Hash) All(ctx context.Context) (map[string]string, error) {
	cmds, err := onEach(ctx, h.shards, nil, func(pipe redis.Pipeliner, shard string, _ []string) *redis.MapStringStringCmd {
		return pipe.HGetAll(ctx, shard)
	})
	if err != nil {
		return nil, err
	}
	all := map[string]string{}
	for _, cmd := range cmds {
		maps.Copy(all, cmd.Val())
	}
	return all, nil
}
