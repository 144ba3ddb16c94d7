package actions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/copies"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// copyStore writes and deletes the copies of a rule's key.
type copyStore struct {
	conn   *clusterConn
	prefix rule.Prefix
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

// usualMaxBytes is the size past which a key is no longer copied, unless its plan was forced at a larger size.
const usualMaxBytes = 1 << 20

// maxBytesFor returns a rule's MaxBytes, which leaves a big key room to grow.
func maxBytesFor(k *targetKey) int64 {
	if limit := 2 * int64(k.bytes.Or(0)); limit > usualMaxBytes {
		return limit
	}
	return 0
}

// readOriginal reads the rule's key, unless it has grown too large.
func (s copyStore) readOriginal(ctx context.Context, r *rule.Rule) (copies.Original, error) {
	source := s.conn.primaryOf(ctx, string(r.Key))
	if source.err != nil {
		return copies.Original{}, source.err
	}
	original, err := copies.ReadOriginal(ctx, source.client, r, cmp.Or(r.MaxBytes, usualMaxBytes))
	if _, tooLarge := errors.AsType[*copies.TooLargeError](err); err != nil && !tooLarge {
		err = s.conn.target.ExplainLoss(source.addr, err)
	}
	return original, err
}

// readClock returns the node of a copy, and its time. That must be read before the original, so that no delay can stretch the bound.
func (s copyStore) readClock(ctx context.Context, name string) (*node, time.Time, error) {
	n, now := s.conn.primaryOf(ctx, name), redis.NewTimeCmd(ctx, "TIME")
	if n.err != nil {
		return n, time.Time{}, n.err
	}
	err := n.doAll(ctx, now)
	return n, now.Val(), err
}

// fill writes a new rule's copies, so that readers find them at once. From then on the readers refill them.
func (s copyStore) fill(ctx context.Context, r *rule.Rule) error {
	names := copiesOf(r)
	nodes, clocks := make([]*node, len(names)), make([]time.Time, len(names))
	for i, name := range names {
		var err error
		nodes[i], clocks[i], err = s.readClock(ctx, name)
		if err != nil {
			return err
		}
	}
	original, err := s.readOriginal(ctx, r)
	if err != nil {
		return err
	}
	for i, n := range nodes {
		if err := original.Restore(ctx, n.client, names[i], clocks[i]); err != nil {
			return n.explain("restore", err)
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
			ours, failure := s.writeNamed(ctx, r, n, name, "", 0)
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
func (s copyStore) writeNamed(ctx context.Context, r *rule.Rule, n *node, name, payload string, expiryMs int64) (ours bool, err error) {
	cmd := redis.NewBoolCmd(ctx, "EVAL", namedCopyScript, 2, name, s.prefix.Marker(name), ownerOf(r), expiryMs, payload)
	err = n.doAll(ctx, cmd)
	return cmd.Val(), err
}
