package sources

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/lfu"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	keysPerProbe = 16
	// probeShare is the most of the budget that probes take, and bigKeyShare the most that the search for a big key does.
	probeShare, bigKeyShare = 0.1, 0.3
	// lowPriorityInterval is the least time between probes that are not urgent, on a low-priority node.
	lowPriorityInterval = 2 * time.Second
)

var (
	ttlFeature    = link.Feature{Command: "PTTL", Effect: "keys' TTLs are unknown", ACL: "+pttl ~*"}
	memoryFeature = link.Feature{Command: "MEMORY USAGE", Effect: "keys' memory is unknown", ACL: "+memory|usage ~*"}
)

// lengthCommands names the types whose size takes constant time to learn. For
// a module's type it may not.
var lengthCommands = map[snapshot.OptionalString]string{
	"string": "STRLEN", "hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN",
}

func lengthFeature(keyType snapshot.OptionalString) link.Feature {
	command := lengthCommands[keyType]
	return link.Feature{
		Command: command,
		Effect:  "the length of a " + string(keyType) + " is unknown",
		ACL:     "+" + strings.ToLower(command) + " ~*",
	}
}

// prober learns the type, size and TTL of a node's busiest keys. It never asks for a value.
type prober struct {
	link  *link.Link
	model *model.Model
	// readsLFU is set unless the user has turned that source off.
	readsLFU                 bool
	throttle, bigKeyThrottle link.Throttle
}

// probe asks about the urgent keys at once, and about the others as the budget allows.
func (p *prober) probe(ctx context.Context, server *info.Info, focus model.Focus, lowPriority bool) {
	now, budget := time.Now(), p.link.Budget
	if budget.Pause(now) > 0 {
		return
	}
	keys, due := focus.UrgentKeys, p.throttle.Due(budget, now)
	if due {
		keys = slices.Concat(keys, focus.OtherKeys)
	}
	keys = inOneDatabase(keys[:min(len(keys), keysPerProbe)])
	if len(keys) == 0 {
		return
	}

	p.throttle.Run(budget, now, probeShare, 0, func() { p.probeNow(ctx, server, keys...) })
	if due && lowPriority {
		p.throttle.Postpone(now.Add(lowPriorityInterval))
	}
}

// probeNow asks about keys that are all in one database.
func (p *prober) probeNow(ctx context.Context, server *info.Info, keys ...snapshot.Key) {
	infos := slices.Repeat([]model.KeyInfo{model.UnknownKeyInfo(time.Now())}, len(keys))
	session := p.link.Session
	if p.link.UseDatabase(ctx, server, keys[0].DB) {
		p.link.Pipeline(ctx, p.typeAndTTLRequests(ctx, keys, infos))
		p.link.Pipeline(ctx, p.sizeRequests(ctx, keys, infos, server))
	}
	// Replies on a new connection would be about database 0.
	if session == p.link.Session {
		for i, key := range keys {
			p.model.AddKeyInfo(key, infos[i])
		}
	}
}

// probeSizes asks only for the size of each key, in the search for a big one.
func (p *prober) probeSizes(ctx context.Context, server *info.Info, keys []snapshot.Key) {
	now := time.Now()
	if len(keys) == 0 || !p.bigKeyThrottle.Due(p.link.Budget, now) || !p.link.Allowed(memoryFeature) {
		return
	}
	var requests []link.Request
	for _, key := range inOneDatabase(keys) {
		requests = append(requests, memoryRequest(ctx, key, func(size snapshot.Number) { p.model.AddKeySize(key, size, time.Now()) }))
	}
	p.bigKeyThrottle.Run(p.link.Budget, now, bigKeyShare, 0, func() {
		if p.link.UseDatabase(ctx, server, keys[0].DB) {
			p.link.Pipeline(ctx, requests)
		}
	})
}

// inOneDatabase keeps the keys that are in the first one's database. The others are still due next time.
func inOneDatabase(keys []snapshot.Key) []snapshot.Key {
	if len(keys) == 0 {
		return nil
	}
	db := keys[0].DB
	return slices.DeleteFunc(keys, func(key snapshot.Key) bool { return key.DB != db })
}

// typeAndTTLRequests fill in infos, which has an entry for each key.
func (p *prober) typeAndTTLRequests(ctx context.Context, keys []snapshot.Key, infos []model.KeyInfo) (requests []link.Request) {
	const missingKeyTTL = -2
	for i, key := range keys {
		name, result := string(key.Raw), &infos[i]
		requests = append(requests,
			link.Request{Feature: link.Type, Cmd: redis.NewCmd(ctx, "TYPE", name), OnReply: func(cmd *redis.Cmd) {
				keyType, _ := cmd.Text()
				result.Type = snapshot.OptionalString(escape.Text(keyType))
				p.link.CountLookup(keyType != "none")
			}},
			link.Request{Feature: ttlFeature, Cmd: redis.NewCmd(ctx, "PTTL", name), OnReply: func(cmd *redis.Cmd) {
				if ttl := numberOf(cmd); ttl != missingKeyTTL {
					result.TTL = ttl
				}
				p.link.CountLookup(result.TTL.Known())
			}})
	}
	return requests
}

// sizeRequests fill in more of infos, by the types that are in them.
func (p *prober) sizeRequests(
	ctx context.Context,
	keys []snapshot.Key,
	infos []model.KeyInfo,
	server *info.Info,
) (requests []link.Request) {
	for i, key := range keys {
		name, result := string(key.Raw), &infos[i]
		if p.readsLFU && server.HasLFU() && result.Type != "none" {
			requests = append(requests, link.Request{
				Feature: lfu.CounterFeature, Cmd: redis.NewCmd(ctx, "OBJECT", "FREQ", name),
				OnReply: func(cmd *redis.Cmd) {
					result.LFU = numberOf(cmd)
					p.link.CountLookup(result.LFU.Known())
				},
			})
		}
		lengthCommand, isBuiltin := lengthCommands[result.Type]
		if !isBuiltin {
			continue
		}
		requests = append(requests, memoryRequest(ctx, key, func(size snapshot.Number) { result.Memory = size }))
		// Asking for a length counts as a use of the key, which would raise its LFU counter.
		if !server.HasLFU() {
			requests = append(requests, link.Request{
				Feature: lengthFeature(result.Type), Cmd: redis.NewCmd(ctx, lengthCommand, name),
				OnReply: func(cmd *redis.Cmd) {
					result.Length = numberOf(cmd)
					p.link.CountLookup(true)
				},
			})
		}
	}
	return requests
}

func memoryRequest(ctx context.Context, key snapshot.Key, onReply func(snapshot.Number)) link.Request {
	cmd := redis.NewCmd(ctx, "MEMORY", "USAGE", string(key.Raw))
	return link.Request{Feature: memoryFeature, Cmd: cmd, OnReply: func(cmd *redis.Cmd) { onReply(numberOf(cmd)) }}
}

// numberOf is unknown unless the reply is an integer.
func numberOf(cmd *redis.Cmd) snapshot.Number {
	n, err := cmd.Int64()
	if err != nil {
		return snapshot.Unknown()
	}
	return snapshot.Number(n)
}
