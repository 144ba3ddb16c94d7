package actions

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

// targetKey holds the facts about a key that an action is about.
type targetKey struct {
	name string
	node *node
	// keyType is "none" if the key is missing, and empty if its node does not answer.
	keyType  string
	bytes    snapshot.Number
	expiryMs int64
	// isNamedCopy is set if the key is a copy that a copy refresher writes.
	isNamedCopy bool
	// live and recent are the key's traffic in the two snapshots of a trafficView.
	live, recent keyTraffic
}

func (k *targetKey) missing() bool { return k.keyType == "none" }

func (k *targetKey) expires() bool {
	return k.keyType != "" && !k.missing() && k.expiryMs != journal.NoExpiry
}

func (k *targetKey) ttl() time.Duration { return time.UnixMilli(k.expiryMs).Sub(k.node.now()) }

// reads returns the reads a second that reach the key's primary.
func (k *targetKey) reads() snapshot.Number {
	return snapshot.Number(max(k.live.onPrimary-k.live.writes, 0))
}

func (k *targetKey) describe() string {
	switch {
	case k.keyType == "":
		return "not examined"
	case k.missing():
		return "it does not exist"
	case k.expires():
		return fmt.Sprintf("a %s, %s in memory, TTL %s", k.keyType, units.Bytes(k.bytes), units.Duration(k.ttl()))
	}
	return fmt.Sprintf("a %s, %s in memory, no expiry", k.keyType, units.Bytes(k.bytes))
}

// probeKeys reads each key's type, size and expiry, and never its value. A node that does not answer is left to the guards.
func probeKeys(ctx context.Context, p *planner, names ...string) ([]*targetKey, error) {
	keys := make([]*targetKey, len(names))
	byNode := map[string][]*targetKey{}
	live, recent := trafficIn(p.traffic.live, p.conn.db), trafficIn(p.traffic.recent, p.conn.db)
	var addrs []string
	for i, name := range names {
		addr := p.conn.topology.PrimaryOf(name)
		if byNode[addr] == nil {
			addrs = append(addrs, addr)
		}
		keys[i] = &targetKey{name: name, bytes: snapshot.Unknown(), live: live[name], recent: recent[name]}
		byNode[addr] = append(byNode[addr], keys[i])
	}
	done := 0
	for _, n := range p.conn.nodesAt(ctx, addrs) {
		for batch := range slices.Chunk(byNode[n.addr], batchSize) {
			if err := probeBatch(ctx, n, p.operator.Prefix, batch); err != nil {
				return keys, p.plan.refuseIfDenied(err)
			}
			done += len(batch)
			p.operator.reportProgress("looking at the keys", done, len(keys))
		}
	}
	return keys, nil
}

// probeBatch probes keys on one node. It probes a key again if the server's clock ticked while its TTL was read, so that
// the journal has the exact expiry even if the reply to a change is lost.
func probeBatch(ctx context.Context, n *node, prefix rule.Prefix, keys []*targetKey) (err error) {
	for _, k := range keys {
		k.node = n
	}
	const tries = 4
	for try := 0; try < tries && len(keys) > 0 && n.err == nil; try++ {
		keys, err = probeOnce(ctx, n, prefix, keys)
	}
	return err
}

// probeOnce fills in the keys' facts, and returns the keys whose expiry may be a millisecond off.
func probeOnce(ctx context.Context, n *node, prefix rule.Prefix, keys []*targetKey) (inexact []*targetKey, err error) {
	type probe struct {
		keyType               *redis.StatusCmd
		before, after         *redis.TimeCmd
		ttl, bytes, markerTTL *redis.IntCmd
	}
	var (
		probes []probe
		cmds   []redis.Cmder
	)
	for _, k := range keys {
		q := probe{
			keyType:   redis.NewStatusCmd(ctx, "TYPE", k.name),
			before:    redis.NewTimeCmd(ctx, "TIME"),
			ttl:       redis.NewIntCmd(ctx, "PTTL", k.name),
			after:     redis.NewTimeCmd(ctx, "TIME"),
			bytes:     redis.NewIntCmd(ctx, "MEMORY", "USAGE", k.name),
			markerTTL: redis.NewIntCmd(ctx, "PTTL", prefix.Marker(k.name)),
		}
		probes = append(probes, q)
		cmds = append(cmds, q.keyType, q.before, q.ttl, q.after, q.bytes, q.markerTTL)
	}
	if err := n.do(ctx, cmds...); err != nil {
		return nil, err
	}
	for i, q := range probes {
		k := keys[i]
		if n.isMigrating(k.name) {
			continue
		}
		for _, cmd := range []redis.Cmder{q.keyType, q.ttl} {
			if err := n.errorReplyOf(cmd); err != nil {
				return nil, err
			}
		}
		k.keyType = escape.Text(q.keyType.Val())
		k.expiryMs = journal.NoExpiry
		switch {
		case q.ttl.Val() >= 0:
			k.expiryMs = q.before.Val().UnixMilli() + q.ttl.Val()
		case q.ttl.Val() != journal.NoExpiry:
			k.keyType = "none"
		}
		if k.expires() && q.before.Val().UnixMilli() != q.after.Val().UnixMilli() {
			inexact = append(inexact, k)
		}
		k.isNamedCopy = q.markerTTL.Val() > 0 && k.expires()
		if q.bytes.Err() == nil || k.missing() {
			k.bytes = snapshot.Number(q.bytes.Val())
		}
	}
	return inexact, nil
}
