package sources

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/escape"
	"github.com/keyheat/keyheat/internal/info"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	keysPerProbe = 16
	// probeShare is the most of the budget that probes take.
	probeShare = 0.1
)

var (
	typeFeature     = link.Feature{Command: "TYPE", Lost: "keys' types and sizes are unknown", ACL: "+type ~*"}
	ttlFeature      = link.Feature{Command: "PTTL", Lost: "keys' TTLs are unknown", ACL: "+pttl ~*"}
	memoryFeature   = link.Feature{Command: "MEMORY USAGE", Lost: "keys' memory is unknown", ACL: "+memory|usage ~*"}
	selectFeature   = link.Feature{Command: "SELECT", Lost: "keys outside database 0 are not probed", ACL: "+select"}
	readOnlyFeature = link.Feature{Command: "READONLY", Lost: "keys on cluster replicas are not probed", ACL: "+readonly"}
)

// lengthCommands names the types whose size takes constant time to learn. For
// a module's type it may not.
var lengthCommands = map[model.Word]string{
	"string": "STRLEN", "hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN",
}

// prober learns the type, size and TTL of a node's leading keys. It never asks for a value.
type prober struct {
	link  *link.Link
	model *model.Model
	next  time.Time
	// The state of the link's connection.
	session, db int
	readOnly    bool
}

// question is one command about one key.
type question struct {
	feature link.Feature
	cmd     *redis.Cmd
	answer  func(*redis.Cmd)
}

func (p *prober) probe(ctx context.Context, server *info.Info) {
	now, budget := time.Now(), p.link.Budget
	if now.Before(p.next) || budget.Pause(now) > 0 {
		return
	}
	keys := p.model.KeysToProbe(p.link.Addr, now, keysPerProbe)
	if len(keys) == 0 {
		return
	}
	// One database at a time. The others' keys are still due next time.
	db, spent := keys[0].DB, budget.Spent()
	keys = slices.DeleteFunc(keys, func(key model.Key) bool { return key.DB != db })
	facts := make([]model.Facts, len(keys))
	for i := range facts {
		facts[i] = model.Facts{Time: now, Memory: model.Unknown(), Length: model.Unknown(), TTL: model.Unknown()}
	}
	if p.enter(ctx, server, db) {
		p.ask(ctx, p.firstQuestions(ctx, keys, facts))
		p.ask(ctx, p.sizeQuestions(ctx, keys, facts, server))
	}
	// Answers from a new connection would be about database 0.
	if p.session == p.link.Session {
		for i, key := range keys {
			p.model.AddFacts(key, facts[i])
		}
	}
	p.next = now.Add(time.Duration(float64(budget.Spent()-spent) / (probeShare * budget.Limit())))
}

// enter readies the connection for the keys of a database.
func (p *prober) enter(ctx context.Context, server *info.Info, db int) bool {
	if p.session != p.link.Session {
		p.session, p.db, p.readOnly = p.link.Session, 0, false
	}
	needsReadOnly := server.Mode == info.Cluster && server.IsReplica
	var questions []question
	if needsReadOnly && !p.readOnly {
		questions = append(questions, question{readOnlyFeature, redis.NewCmd(ctx, "READONLY"), func(*redis.Cmd) { p.readOnly = true }})
	}
	if db != p.db {
		questions = append(questions, question{selectFeature, redis.NewCmd(ctx, "SELECT", db), func(*redis.Cmd) { p.db = db }})
	}
	p.ask(ctx, questions)
	return p.db == db && (p.readOnly || !needsReadOnly)
}

func (p *prober) firstQuestions(ctx context.Context, keys []model.Key, facts []model.Facts) (questions []question) {
	const missingTTL = -2
	for i, key := range keys {
		questions = append(questions,
			question{typeFeature, redis.NewCmd(ctx, "TYPE", string(key.Raw)), func(cmd *redis.Cmd) {
				name, _ := cmd.Text()
				facts[i].Type = model.Word(escape.Text(name))
				p.link.CountLookup(name != "none")
			}},
			question{ttlFeature, redis.NewCmd(ctx, "PTTL", string(key.Raw)), func(cmd *redis.Cmd) {
				if ttl := figure(cmd); ttl != missingTTL {
					facts[i].TTL = ttl
				}
				p.link.CountLookup(facts[i].TTL.Known())
			}})
	}
	return questions
}

func (p *prober) sizeQuestions(ctx context.Context, keys []model.Key, facts []model.Facts, server *info.Info) (questions []question) {
	for i, key := range keys {
		command, simple := lengthCommands[facts[i].Type]
		if !simple {
			continue
		}
		questions = append(questions, question{memoryFeature, redis.NewCmd(ctx, "MEMORY", "USAGE", string(key.Raw)),
			func(cmd *redis.Cmd) { facts[i].Memory = figure(cmd) }})
		// Asking a length counts as a use of the key, which would warm its LFU counter.
		if !strings.HasSuffix(server.EvictionPolicy, "lfu") {
			feature := link.Feature{Command: command, Lost: "the length of a " + string(facts[i].Type) + " is unknown", ACL: "+" + strings.ToLower(command) + " ~*"}
			questions = append(questions, question{feature, redis.NewCmd(ctx, command, string(key.Raw)), func(cmd *redis.Cmd) {
				facts[i].Length = figure(cmd)
				p.link.CountLookup(true)
			}})
		}
	}
	return questions
}

// ask sends the questions that the node allows, and passes on the answers that it gives.
func (p *prober) ask(ctx context.Context, questions []question) {
	questions = slices.DeleteFunc(questions, func(q question) bool { return !p.link.Allowed(q.feature) })
	cmds := make([]redis.Cmder, len(questions))
	for i, q := range questions {
		cmds[i] = q.cmd
	}
	if p.link.Do(ctx, cmds...) != nil {
		return
	}
	// An ACL may cover only some keys, so one answer outweighs any refusals.
	outcomes := map[link.Feature]error{}
	for _, q := range questions {
		err := q.cmd.Err()
		if err == nil {
			q.answer(q.cmd)
		}
		if _, seen := outcomes[q.feature]; !seen || err == nil {
			outcomes[q.feature] = err
		}
	}
	for feature, err := range outcomes {
		p.link.Note(feature, err)
	}
}

func figure(cmd *redis.Cmd) model.Figure {
	n, err := cmd.Int64()
	if err != nil {
		return model.Unknown()
	}
	return model.Figure(n)
}
