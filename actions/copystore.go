package actions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// copyStore writes and deletes the copies of a rule's key.
type copyStore struct {
	conn   *clusterConn
	prefix rule.Prefix
}

// keyCopy is what to store in one copy.
type keyCopy struct {
	name string
	node *node
	// payload is the original's DUMP. It is empty if the original is missing.
	payload  string
	expiryMs int64
}

// copiesOf lists the copies that should exist under a rule, which may be nil.
func copiesOf(r *rule.Rule) (names []string) {
	if r != nil && !r.Withdrawn {
		for _, name := range r.Copies {
			names = append(names, string(name))
		}
	}
	return names
}

// obsoleteCopies lists the copies of the replaced rule that the revision no longer has.
func obsoleteCopies(revision *journal.Revision) []string {
	return slices.DeleteFunc(copiesOf(revision.Replaces), func(name string) bool { return slices.Contains(copiesOf(&revision.Rule), name) })
}

// prepare reads the original once for all its copies. Each copy's expiry counts from its own node's clock before that read,
// so no delay can stretch the staleness bound. If a copy's node fails, prepare returns the other copies with the error.
func (s copyStore) prepare(ctx context.Context, r *rule.Rule) (copies []keyCopy, err error) {
	var unreachable error
	for _, name := range copiesOf(r) {
		n := s.conn.primaryOf(ctx, name)
		now := redis.NewTimeCmd(ctx, "TIME")
		err = n.err
		if err == nil {
			err = n.doAll(ctx, now)
		}
		unreachable = cmp.Or(unreachable, err)
		if err == nil {
			copies = append(copies, keyCopy{name: name, node: n, expiryMs: now.Val().UnixMilli()})
		}
	}
	source := s.conn.primaryOf(ctx, string(r.Key))
	if source.err != nil {
		return nil, source.err
	}
	tx := source.client.TxPipeline()
	dump, ttl := tx.Dump(ctx, string(r.Key)), redis.NewIntCmd(ctx, "PTTL", r.Key)
	_ = tx.Process(ctx, ttl) // only queues
	if _, err := tx.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, s.conn.target.ExplainLoss(source.addr, err)
	}
	life := r.StaleMs
	if ttl.Val() >= 0 {
		life = min(life, ttl.Val())
	}
	for i := range copies {
		copies[i].payload = dump.Val()
		// A key lasts through the millisecond of its expiry.
		copies[i].expiryMs = min(copies[i].expiryMs+life-1, r.ExpiresMs)
	}
	return copies, unreachable
}

// fill writes a new rule's copies, so that readers find them at once. From then on the readers refill them.
func (s copyStore) fill(ctx context.Context, r *rule.Rule) error {
	copies, err := s.prepare(ctx, r)
	if err != nil {
		return err
	}
	for _, c := range copies {
		if c.payload == "" {
			continue
		}
		restore := redis.NewCmd(ctx, "RESTORE", c.name, c.expiryMs, c.payload, "ABSTTL")
		if err := c.node.doAll(ctx, restore); err != nil && rediserr.Code(restore.Err()) != "BUSYKEY" {
			return err
		}
	}
	return nil
}

// drop deletes copies, but only those that are keyheat's: a name with rule.CopyMark in it, or a named copy with its marker.
// It returns the names that the application has taken over.
func (s copyStore) drop(ctx context.Context, r *rule.Rule, names []string) (taken []string, err error) {
	for _, name := range names {
		n := s.conn.primaryOf(ctx, name)
		switch {
		case n.err != nil:
			err = cmp.Or(err, n.err)
		case r.Kind == rule.Kept:
			ours, failure := s.writeNamed(ctx, r, keyCopy{name: name, node: n})
			err = cmp.Or(err, failure)
			if failure == nil && !ours {
				taken = append(taken, keyText(name))
			}
		default:
			err = cmp.Or(err, n.doAll(ctx, redis.NewCmd(ctx, "UNLINK", name)))
		}
	}
	return taken, err
}

// ownerOf returns what a named copy's marker holds, so that one key's copy refresher leaves another key's copies alone.
func ownerOf(r *rule.Rule) string { return fmt.Sprintf("%.8x", sha256.Sum256(r.Key)) }

// namedCopyScript writes a named copy, or deletes it if the payload is empty. A key is keyheat's while a marker in its slot has
// exactly the same expiry, which an application's own SET or EXPIRE would change. The script returns 0 for any other key.
const namedCopyScript = `
local copy, marker, owner, expiry, payload = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
local left, markerLeft
repeat
  markerLeft, left = redis.call('PTTL', marker), redis.call('PTTL', copy)
until redis.call('PTTL', marker) == markerLeft
local ours = redis.call('GET', marker) == owner
if left ~= -2 and not (ours and left >= 0 and left == markerLeft) then return 0 end
if payload ~= '' then
  redis.call('RESTORE', copy, expiry, payload, 'REPLACE', 'ABSTTL')
  redis.call('SET', marker, owner, 'PXAT', expiry)
elseif ours then
  redis.call('UNLINK', copy, marker)
end
return 1`

// writeNamed runs namedCopyScript. It reports false if the key is the application's, and so was left alone.
func (s copyStore) writeNamed(ctx context.Context, r *rule.Rule, c keyCopy) (ours bool, err error) {
	cmd := redis.NewBoolCmd(ctx, "EVAL", namedCopyScript, 2, c.name, s.prefix.Marker(c.name), ownerOf(r), c.expiryMs, c.payload)
	err = c.node.doAll(ctx, cmd)
	return cmd.Val(), err
}
