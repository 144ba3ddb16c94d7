package sources

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/keyspec"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/sample"
)

// stats turns one node's cumulative INFO counters into readings.
type stats struct {
	link *link.Link
	last counters
	// broken is set after a failed poll. An average across an outage would hide it.
	broken bool
	spent  time.Duration
}

// counters is one poll.
type counters struct {
	server  *info.Info
	own     link.Own
	time    time.Time
	latency time.Duration
	session int
}

func (s *stats) poll(ctx context.Context) (model.Poll, sample.Load, error) {
	now, err := s.ask(ctx)
	if err != nil {
		s.broken = true
		return model.Poll{}, sample.Load{}, err
	}
	server, before := now.server, s.last
	if before.server != nil && before.server.RunID != server.RunID {
		s.link.Forget()
	}
	reading := model.Poll{
		Time: now.time, Latency: now.latency, Role: role(server.IsReplica), Server: server.Server(),
		Clients: server.Clients, MaxClients: server.MaxClients, BlockedClients: server.BlockedClients,
		Eviction: snapshot.Eviction{
			Memory: snapshot.Number(server.Memory), MaxMemory: snapshot.Number(server.MaxMemory), Policy: snapshot.OptionalString(server.EvictionPolicy),
			Keys: snapshot.Number(server.Keys), ExpiringKeys: snapshot.Number(server.ExpiringKeys),
		},
		SlotMigration: moverOf(server),
		ReplicationID: server.ReplicationID, Offset: server.Offset, LinkUp: server.LinkUp, Replicas: len(server.Replicas),
	}
	// With nothing to subtract, the server's own rates serve to pace the first bursts.
	load := sample.Load{
		Server: server, Latency: now.latency, CommandsPerSec: server.RecentOps, OpsPerSec: server.RecentOps,
		InputPerSec: server.RecentInput, InputSincePoll: server.RecentInput,
	}
	if !s.broken && now.follows(before) {
		usage, commands := now.since(before)
		usage.Cost, s.spent = (s.link.Budget.Spent() - s.spent).Seconds(), s.link.Budget.Spent()
		reading.Usage, reading.Commands, reading.Errors = usage, now.commandsSince(before), now.errorsSince(before)
		for _, errors := range reading.Errors {
			reading.Usage.Errors += errors.Count
		}
		for _, command := range reading.Commands {
			reading.Usage.CommandCPU += command.Seconds
		}
		load.CommandsPerSec, load.OpsPerSec = commands/usage.Seconds, usage.Ops/usage.Seconds
		load.InputPerSec, load.InputSincePoll = usage.NetIn/usage.Seconds, usage.NetIn
		if server.HasCPU {
			s.link.CPU = usage.CPU / usage.Seconds
		}
	}
	s.last, s.broken = now, false
	return reading, load, nil
}

func (s *stats) ask(ctx context.Context) (counters, error) {
	// Redis 6.2 takes only one section at a time.
	general, commands := redis.NewStringCmd(ctx, "INFO"), redis.NewStringCmd(ctx, "INFO", "commandstats")
	// The reply counts what keyheat sent before, but not itself.
	c, began, session := counters{own: s.link.Own()}, time.Now(), s.link.Session
	if err := s.link.Do(ctx, general, commands); err != nil {
		return c, err
	}
	if general.Err() != nil {
		return c, general.Err()
	}
	c.time, c.session = time.Now(), s.link.Session
	c.latency = c.time.Sub(began)
	if c.session != session {
		// Connecting took three more round trips.
		c.latency /= 4
	}
	c.server = info.Parse(general.Val() + commands.Val())
	if c.server.Loading {
		return c, &target.Fault{Cause: target.Loading, Text: s.link.Addr + " is loading its data"}
	}
	return c, nil
}

// follows reports whether the counters have only grown since before, with no
// restart, CONFIG RESETSTAT or change of role between.
func (c counters) follows(before counters) bool {
	a, b := before.server, c.server
	return a != nil && c.session == before.session && a.RunID == b.RunID && a.IsReplica == b.IsReplica &&
		b.Commands >= a.Commands && b.NetIn >= a.NetIn && b.NetOut >= a.NetOut &&
		(a.Calls["info"] == 0 || b.Calls["info"] > a.Calls["info"])
}

// since returns the usage between two polls, and how many commands of any kind ran.
func (c counters) since(before counters) (usage model.Usage, commands float64) {
	a, b := before.server, c.server
	commands = others(b.Commands, a.Commands, c.own.Commands, before.own.Commands)
	usage = model.Usage{
		Seconds: c.secondsSince(before), Ops: commands, CPU: math.NaN(), Rejected: others(b.Rejected, a.Rejected, 0, 0),
		NetIn:  others(b.NetIn, a.NetIn, c.own.NetIn, before.own.NetIn),
		NetOut: others(b.NetOut, a.NetOut, c.own.NetOut, before.own.NetOut),
		Hits:   others(b.Hits, a.Hits, c.own.Hits, before.own.Hits),
		Misses: others(b.Misses, a.Misses, c.own.Misses, before.own.Misses),

		NewClients: others(b.ConnectionsReceived, a.ConnectionsReceived, c.own.Dials, before.own.Dials), RejectedClients: others(b.RejectedConnections, a.RejectedConnections, 0, 0),
		NetReplication: others(b.NetReplication, a.NetReplication, 0, 0),
	}
	if b.Calls == nil {
		usage.Partial, usage.CommandCPU = math.NaN(), math.NaN()
	}
	if b.HasCPU {
		usage.CPU = max(b.BusySeconds-a.BusySeconds, 0)
	}
	for name, calls := range b.Calls {
		ran := float64(calls - a.Calls[name])
		if ran <= 0 {
			continue
		}
		if command := keyspec.Builtin(name); !command.IsOp(b.ReadOnly()) {
			usage.Ops = max(usage.Ops-ran, 0)
			if command.Write {
				usage.Replicated += ran
			}
		} else if command.UsesPartOfString() {
			usage.Partial += others(calls, a.Calls[name], c.own.Calls[name], before.own.Calls[name])
		}
	}
	return usage, commands
}

// others is how far a counter has grown without keyheat's part.
func others(now, then, ownNow, ownThen int64) float64 {
	return float64(max(now-then-(ownNow-ownThen), 0))
}

// commandsSince counts a subcommand under its command, as Redis 6.2 does.
func (c counters) commandsSince(before counters) (all []model.CallCount) {
	sums := map[string]model.CallCount{}
	for name, calls := range c.server.Calls {
		if ran := calls - before.server.Calls[name]; ran > 0 {
			command, _, _ := strings.Cut(name, "|")
			sum := sums[command]
			sum.Count, sum.Seconds = sum.Count+float64(ran), sum.Seconds+others(c.server.Micros[name], before.server.Micros[name], 0, 0)/1e6
			sums[command] = sum
		}
	}
	for name, sum := range sums {
		if count := sum.Count - float64(c.own.Calls[name]-before.own.Calls[name]); count > 0 && name != "replconf" {
			calls := model.CallCount{Name: escape.Text(strings.ToUpper(name)), Count: count, Seconds: sum.Seconds * count / sum.Count}
			if command := keyspec.Builtin(name); command.IsOp(c.server.ReadOnly()) && command.MayHaveKeys() {
				calls.On, calls.Write = cmp.Or(command.KeyType(), model.AnyType), command.Write
			}
			all = append(all, calls)
		}
	}
	return all
}

func (c counters) errorsSince(before counters) (all []model.CallCount) {
	for code, count := range c.server.Errors {
		if more := others(count, before.server.Errors[code], c.own.Errors[code], before.own.Errors[code]); more > 0 {
			all = append(all, model.CallCount{Name: escape.Text(code[:min(len(code), 32)]), Count: more})
		}
	}
	return all
}

func moverOf(server *info.Info) snapshot.SlotMigration {
	switch {
	case server.Valkey && server.Version.AtLeast(9, 0):
		return snapshot.ValkeyExport
	case !server.Valkey && server.Version.AtLeast(8, 4):
		return snapshot.RedisImport
	}
	return snapshot.KeyByKey
}

// secondsSince prefers the server's clock, which knows when the counters were
// read, unless it has plainly been set.
func (c counters) secondsSince(before counters) float64 {
	local := c.time.Sub(before.time)
	remote := time.Duration(c.server.Clock-before.server.Clock) * time.Microsecond
	if remote > 0 && (remote-local).Abs() <= c.latency+before.latency {
		return remote.Seconds()
	}
	return local.Seconds()
}
