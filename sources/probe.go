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
	// probeShare is the most of the budget that probes take.
	probeShare = 0.1
	// The search for a heavy key asks one question of each.
	keysPerWeighing, weighingShare = 128, 0.3
)

var (
	ttlFeature    = link.Feature{Command: "PTTL", Effect: "keys' TTLs are unknown", ACL: "+pttl ~*"}
	memoryFeature = link.Feature{Command: "MEMORY USAGE", Effect: "keys' memory is unknown", ACL: "+memory|usage ~*"}
)

func lengthFeature(keyType snapshot.OptionalString) link.Feature {
	command := lengthCommands[keyType]
	return link.Feature{Command: command, Effect: "the length of a " + string(keyType) + " is unknown", ACL: "+" + strings.ToLower(command) + " ~*"}
}

// lengthCommands names the types whose size takes constant time to learn. For
// a module's type it may not.
var lengthCommands = map[snapshot.OptionalString]string{
	"string": "STRLEN", "hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN",
}

// prober learns the type, size and TTL of a node's leading keys. It never asks for a value.
type prober struct {
	link  *link.Link
	model *model.Model
	// readsLFU is set if the user has not turned that source off.
	readsLFU       bool
	pace, weighing link.Pace
	// rest is the least time between probes that are not urgent.
	rest time.Duration
}

func (p *prober) probe(ctx context.Context, server *info.Info) {
	now, budget := time.Now(), p.link.Budget
	if budget.Pause(now) > 0 {
		return
	}
	due := p.pace.Due(budget)
	keys := inOneDatabase(p.model.KeysToProbe(p.link.Addr, now, keysPerProbe, !due))
	if len(keys) == 0 {
		return
	} else if due {
		defer p.pace.Rest(p.rest)
	}
	facts := slices.Repeat([]model.KeyInfo{model.UnknownKeyInfo(now)}, len(keys))
	p.pace.Run(budget, probeShare, 0, func() {
		session := p.link.Session
		if p.link.Enter(ctx, server, keys[0].DB) {
			p.link.Ask(ctx, p.firstQuestions(ctx, keys, facts))
			p.link.Ask(ctx, p.sizeQuestions(ctx, keys, facts, server))
		}
		// Answers from a new connection would be about database 0.
		if session == p.link.Session {
			for i, key := range keys {
				p.model.AddKeyInfo(key, facts[i])
			}
		}
	})
}

// weigh asks the size of rare keys, while the model is looking for a heavy one.
func (p *prober) weigh(ctx context.Context, server *info.Info) {
	if !p.weighing.Due(p.link.Budget) || !p.link.Allowed(memoryFeature) {
		return
	}
	keys := inOneDatabase(p.model.KeysToWeigh(p.link.Addr, time.Now(), keysPerWeighing))
	if len(keys) == 0 {
		return
	}
	questions := make([]link.Question, len(keys))
	for i, key := range keys {
		questions[i] = link.Question{Feature: memoryFeature, Cmd: redis.NewCmd(ctx, "MEMORY", "USAGE", string(key.Raw)),
			Answer: func(cmd *redis.Cmd) { p.model.AddKeySize(key, figure(cmd), time.Now()) }}
	}
	p.weighing.Run(p.link.Budget, weighingShare, 0, func() {
		if p.link.Enter(ctx, server, keys[0].DB) {
			p.link.Ask(ctx, questions)
		}
	})
}

// inOneDatabase keeps the keys of the first one's. The others are still due next time.
func inOneDatabase(keys []snapshot.Key) []snapshot.Key {
	if len(keys) == 0 {
		return nil
	}
	db := keys[0].DB
	return slices.DeleteFunc(keys, func(key snapshot.Key) bool { return key.DB != db })
}

func (p *prober) firstQuestions(ctx context.Context, keys []snapshot.Key, facts []model.KeyInfo) (questions []link.Question) {
	const missingTTL = -2
	for i, key := range keys {
		questions = append(questions,
			link.Question{Feature: link.Type, Cmd: redis.NewCmd(ctx, "TYPE", string(key.Raw)), Answer: func(cmd *redis.Cmd) {
				name, _ := cmd.Text()
				facts[i].Type = snapshot.OptionalString(escape.Text(name))
				p.link.CountLookup(name != "none")
			}},
			link.Question{Feature: ttlFeature, Cmd: redis.NewCmd(ctx, "PTTL", string(key.Raw)), Answer: func(cmd *redis.Cmd) {
				if ttl := figure(cmd); ttl != missingTTL {
					facts[i].TTL = ttl
				}
				p.link.CountLookup(facts[i].TTL.Known())
			}})
	}
	return questions
}

func (p *prober) sizeQuestions(ctx context.Context, keys []snapshot.Key, facts []model.KeyInfo, server *info.Info) (questions []link.Question) {
	for i, key := range keys {
		command, simple := lengthCommands[facts[i].Type]
		if p.readsLFU && server.HasLFU() && facts[i].Type != "none" {
			questions = append(questions, link.Question{Feature: lfu.CounterFeature, Cmd: redis.NewCmd(ctx, "OBJECT", "FREQ", string(key.Raw)), Answer: func(cmd *redis.Cmd) {
				facts[i].LFU = figure(cmd)
				p.link.CountLookup(facts[i].LFU.Known())
			}})
		}
		if !simple {
			continue
		}
		questions = append(questions, link.Question{Feature: memoryFeature, Cmd: redis.NewCmd(ctx, "MEMORY", "USAGE", string(key.Raw)),
			Answer: func(cmd *redis.Cmd) { facts[i].Memory = figure(cmd) }})
		// Asking a length counts as a use of the key, which would warm its LFU counter.
		if !server.HasLFU() {
			questions = append(questions, link.Question{Feature: lengthFeature(facts[i].Type), Cmd: redis.NewCmd(ctx, command, string(key.Raw)), Answer: func(cmd *redis.Cmd) {
				facts[i].Length = figure(cmd)
				p.link.CountLookup(true)
			}})
		}
	}
	return questions
}

func figure(cmd *redis.Cmd) snapshot.Number {
	n, err := cmd.Int64()
	if err != nil {
		return snapshot.Unknown()
	}
	return snapshot.Number(n)
}
