package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
)

// keysAtOnce keeps a pipeline or a script from holding a node up for more than a millisecond or two.
const keysAtOnce = 200

// subject is a key that an action is about.
type subject struct {
	key  string
	node *node
	// keyType is "none" if the key is missing, and empty if its node does not answer.
	keyType  string
	bytes    snapshot.Number
	expiryMs int64
	// kept is set if it is a copy that a keeper writes.
	kept bool
	// live and recent are its traffic in the draft's two snapshots.
	live, recent traffic
}

func (s *subject) missing() bool { return s.keyType == "none" }

func (s *subject) expires() bool {
	return s.keyType != "" && !s.missing() && s.expiryMs != journal.NoExpiry
}

func (s *subject) ttl() time.Duration { return time.UnixMilli(s.expiryMs).Sub(s.node.now()) }

func (s *subject) describe() string {
	switch {
	case s.keyType == "":
		return "not examined"
	case s.missing():
		return "it does not exist"
	case s.expires():
		return fmt.Sprintf("a %s, %s in memory, TTL %s", s.keyType, units.Bytes(s.bytes), units.Duration(s.ttl()))
	}
	return fmt.Sprintf("a %s, %s in memory, no expiry", s.keyType, units.Bytes(s.bytes))
}

// examine probes the keys, and never fetches a value. It leaves a node that does
// not answer to the guards.
func (d *draft) examine(ctx context.Context, keys ...string) ([]*subject, error) {
	subjects, byNode := make([]*subject, len(keys)), map[string][]*subject{}
	live, recent := trafficIn(d.live, d.site.db), trafficIn(d.recent, d.site.db)
	var addrs []string
	for i, key := range keys {
		addr := d.site.roster.PrimaryOf(key)
		if byNode[addr] == nil {
			addrs = append(addrs, addr)
		}
		subjects[i] = &subject{key: key, bytes: snapshot.Unknown(), live: live[key], recent: recent[key]}
		byNode[addr] = append(byNode[addr], subjects[i])
	}
	done := 0
	for _, n := range d.site.all(ctx, addrs) {
		for batch := range slices.Chunk(byNode[n.addr], keysAtOnce) {
			err := n.probe(ctx, d.operator.Prefix, batch)
			if refused, ok := errors.AsType[refusal](err); ok && refused.forbids() {
				d.objectToPermission(refused)
				return subjects, nil
			} else if err != nil {
				return nil, err
			}
			done += len(batch)
			d.progress("looking at the keys", done, len(keys))
		}
	}
	return subjects, nil
}

func (d *draft) progress(step string, done, total int) {
	if d.operator.Progress != nil && total > keysAtOnce {
		d.operator.Progress(step, done, total)
	}
}

// probe asks again about a key if the clock ticked while its TTL was read, so
// that the journal has its exact expiry even if the reply to a change is lost.
func (n *node) probe(ctx context.Context, prefix rule.Prefix, subjects []*subject) (err error) {
	for _, s := range subjects {
		s.node = n
	}
	const tries = 4
	for try := 0; try < tries && len(subjects) > 0 && n.err == nil; try++ {
		subjects, err = n.probeOnce(ctx, prefix, subjects)
	}
	return err
}

func (n *node) probeOnce(ctx context.Context, prefix rule.Prefix, subjects []*subject) (inexact []*subject, err error) {
	type questions struct {
		keyType               *redis.StatusCmd
		before, after         *redis.TimeCmd
		ttl, bytes, markerTTL *redis.IntCmd
	}
	var (
		asked []questions
		cmds  []redis.Cmder
	)
	for _, s := range subjects {
		q := questions{
			keyType:   redis.NewStatusCmd(ctx, "TYPE", s.key),
			before:    redis.NewTimeCmd(ctx, "TIME"),
			ttl:       redis.NewIntCmd(ctx, "PTTL", s.key),
			after:     redis.NewTimeCmd(ctx, "TIME"),
			bytes:     redis.NewIntCmd(ctx, "MEMORY", "USAGE", s.key),
			markerTTL: redis.NewIntCmd(ctx, "PTTL", prefix.Marker(s.key)),
		}
		asked, cmds = append(asked, q), append(cmds, q.keyType, q.before, q.ttl, q.after, q.bytes, q.markerTTL)
	}
	if err := n.do(ctx, cmds...); err != nil {
		return nil, err
	}
	for i, q := range asked {
		s := subjects[i]
		if n.migrates(s.key) {
			continue
		}
		for _, cmd := range []redis.Cmder{q.keyType, q.ttl} {
			if err := n.refusalOf(cmd); err != nil {
				return nil, err
			}
		}
		switch s.keyType, s.expiryMs = escape.Text(q.keyType.Val()), journal.NoExpiry; {
		case q.ttl.Val() >= 0:
			s.expiryMs = q.before.Val().UnixMilli() + q.ttl.Val()
		case q.ttl.Val() != journal.NoExpiry:
			s.keyType = "none"
		}
		if s.expires() && q.before.Val().UnixMilli() != q.after.Val().UnixMilli() {
			inexact = append(inexact, s)
		}
		s.kept = q.markerTTL.Val() > 0 && s.expires()
		if q.bytes.Err() == nil || s.missing() {
			s.bytes = snapshot.Number(q.bytes.Val())
		}
	}
	return inexact, nil
}

// traffic is a key's, wherever it is served: on its primary, replicas and copies, and in local caches.
type traffic struct {
	// onPrimary and local are parts of demand.
	demand, onPrimary, local float64
	writes, scripted         float64
	hot, merged              bool
	commands                 []string
	// bandwidth is in bytes a second, on its primary.
	bandwidth float64
	// increments is the part of onPrimary that a merge applies to. connections is 0 if it is not known, or if they carry pipelines.
	increments, connections float64
	// typed is set if the library's Counter or Stock was seen on it. outsiders names the other callers.
	typed     bool
	outsiders []string
	// vague is set if only HOTKEYS has seen it, on a node with enough writes to matter.
	vague bool
}

func trafficIn(snap *snapshot.Snapshot, db int) map[string]traffic {
	all := map[string]traffic{}
	if snap == nil {
		return all
	}
	for i := range snap.Keys {
		row := &snap.Keys[i]
		if row.DB != db {
			continue
		}
		key := string(row.Original().Raw)
		t := all[key]
		t.demand += float64(row.Demand())
		t.local += float64(row.Demand() - row.Ops)
		if row.CopyOf == nil && snap.Node(row.Node).Role != snapshot.Replica {
			t.onPrimary += float64(row.Ops)
			t.writes += float64(row.Writes.Or(0))
			t.scripted += float64(row.Ops * row.ScriptFraction.Or(0))
			if row.PipelinedFraction < 0.25 {
				t.connections += float64(row.DistinctClients.Or(0))
			}
			t.vague = t.vague || row.Source == snapshot.Hotkeys && !(row.WriteFraction < diagnosis.WriteHeavy/2)
			var increments snapshot.Number
			for _, command := range row.Commands {
				t.commands = append(t.commands, command.Name)
				if slices.Contains(diagnosis.Increments, strings.ToUpper(command.Name)) {
					increments += command.Share
				}
			}
			if !row.IsCounter() {
				increments = max(increments-row.ScriptFraction.Or(0), 0)
			}
			t.increments += float64(row.Ops * increments)
			t.bandwidth += float64(row.Bandwidth.Or(0))
		}
		if t.typed = t.typed || row.TypedFraction > 0; row.CopyOf == nil {
			t.outsiders = append(t.outsiders, row.UntypedCallerNames()...)
		}
		t.hot = t.hot || row.Hot
		all[key] = t
	}
	// A remedy hides its key's heat from the server, and the readers are still there.
	for _, m := range snap.Rules {
		if t := all[string(m.Raw)]; m.DB == db && m.KeyCount == 1 {
			if t.hot = true; m.Kind == rule.Merge {
				t.merged = true
			}
			all[string(m.Raw)] = t
		}
	}
	return all
}
