package actions

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

var placeholder = regexp.MustCompile(`%(%|s|0?\d?d)`)

func expandName(template, key string, number int) string {
	return placeholder.ReplaceAllStringFunc(template, func(verb string) string {
		switch verb {
		case "%%":
			return "%"
		case "%s":
			return key
		}
		return fmt.Sprintf(verb, number)
	})
}

// keepEvery leaves a keeper three more tries before a copy expires.
func keepEvery(stale time.Duration) time.Duration { return min(stale/4, 500*time.Millisecond) }

// planKeptCopies is for an application that picks among names of its own.
func (d *draft) planKeptCopies(ctx context.Context, s *subject) error {
	var names, beside []string
	for i := range d.Request.Count {
		name := expandName(d.Request.Name, s.key, d.Request.First+i)
		if names = append(names, name); d.site.roster.PrimaryOf(name) == s.node.addr {
			beside = append(beside, brief(name))
		}
	}
	d.sayCopies(s, names)
	if len(beside) == len(names) {
		d.object(Refusal, "no-other-primary", "Use names without a shared hash tag, or more of them.", "All these names are on the key's own node, so they would spread nothing.")
		return nil
	} else if len(beside) > 0 {
		d.object(Warning, "no-other-primary", "", "The key's own node would also serve %s.", some(beside))
	}
	if d.guardDestinations(ctx, s, names); d.refused() {
		return nil
	}
	r := d.copiesRule(ctx, rule.Kept, s, names)
	if err := d.guardNames(ctx, r, names); err != nil || d.refused() {
		return err
	}
	d.guardUse(staleHarm, s)
	d.guardSize(s)
	d.say("followers", "the applications that pick among these names; they need no library")
	d.say("relief", "up to %d of every %d reads leave %s, once applications use the names", len(names)-len(beside), len(names), s.node.addr)
	d.say("keeper", "a detached process on this host copies the value every %s, and outlives keyheat and its terminal", units.Exact(keepEvery(d.Request.Stale)))
	d.say("writes", "they must go to the original: the keeper overwrites one to a copy, unless it also changed the copy's expiry")
	d.say("afterwards", "within %s of the keeper stopping, readers of these names find no key, and must fall back on the original", units.Exact(d.Request.Stale))
	return d.publish(ctx, r)
}

// guardNames is for the plan. The script that writes a copy checks again.
func (d *draft) guardNames(ctx context.Context, r *rule.Rule, names []string) error {
	var foreign []string
	for _, name := range names {
		marker := d.operator.Prefix.Marker(name)
		ttl, markerTTL, owner := redis.NewIntCmd(ctx, "PTTL", name), redis.NewIntCmd(ctx, "PTTL", marker), redis.NewStringCmd(ctx, "GET", marker)
		err := d.site.primaryOf(ctx, name).require(ctx, ttl, markerTTL, owner)
		if refused, ok := errors.AsType[refusal](err); ok && refused.forbids() {
			d.objectToPermission(refused)
			return nil
		} else if err != nil {
			return err
		}
		// A keeper may renew both between the two questions.
		const absent, slackMs = -2, 1000
		ours := owner.Val() == ownerOf(r) && ttl.Val() >= 0 && max(ttl.Val()-markerTTL.Val(), markerTTL.Val()-ttl.Val()) < slackMs
		if name == string(r.Key) || ttl.Val() != absent && !ours {
			foreign = append(foreign, brief(name))
		}
	}
	if len(foreign) > 0 {
		d.object(Refusal, "foreign-key", "Choose other names.", "A key that is not keyheat's would be overwritten: %s.", some(slices.Compact(foreign)))
	}
	return nil
}

// ownerOf is what a marker holds, so that one key's keeper leaves another's copies alone.
func ownerOf(r *rule.Rule) string { return fmt.Sprintf("%.8x", sha256.Sum256(r.Key)) }

// keepScript writes a copy, or with no payload deletes it. A key is keyheat's
// while a marker in its slot has the very same expiry, which an application's
// own SET or EXPIRE would not leave so. It returns 0 for any other key.
const keepScript = `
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

func (c replica) keep(ctx context.Context, prefix rule.Prefix, r *rule.Rule) (ours bool, err error) {
	cmd := redis.NewBoolCmd(ctx, "EVAL", keepScript, 2, c.name, prefix.Marker(c.name), ownerOf(r), c.expiryMs, c.payload)
	err = c.node.require(ctx, cmd)
	return cmd.Val(), err
}
