package engine

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// These are PTTL's and HPTTL's answers for what has no expiry, and for what does not exist.
const noExpiry, missing = -1, -2

// expiry is how soon a reply's key, or one of the hash's fields that it rests on, expires.
type expiry struct {
	// keyMs is as PTTL gives it. fieldMs is the least TTL among the fields, or noExpiry.
	keyMs, fieldMs int64
	// err is set if keyMs is not known.
	err error
}

// life returns how long the reply may be cached: a third of the time that is left, within the staleness bound.
func (e expiry) life(reply Reply, stale time.Duration) time.Duration {
	life := stale
	// If the reply has a value but the key is missing, the key has expired between the two commands.
	if e.keyMs != noExpiry && (e.keyMs != missing || reply.ProvesKey()) {
		life = clampMs(e.keyMs/3, 0, life)
	}
	if e.fieldMs != noExpiry {
		life = clampMs(e.fieldMs/3, 0, life)
	}
	return life
}

// expiryReader asks for the TTLs behind reads.
type expiryReader struct {
	problems *Problems
	// skipFieldsUntil is set by a server that has no TTLs for fields, as before Redis 7.4, or refuses to tell them.
	skipFieldsUntil atomicInstant
}

// read returns an expiry for each read.
func (x *expiryReader) read(ctx context.Context, reads []Read, exec Executor) []expiry {
	// No command gives a hash's earliest expiry, so its fields are listed first. This bounds what that costs the server.
	const maxFields = 1000
	var (
		keyTTLs    = make([]*redis.IntCmd, len(reads))
		fieldTTLs  = make([]*redis.IntSliceCmd, len(reads))
		fieldLists = make([]*redis.StringSliceCmd, len(reads))
		withFields = Now() > x.skipFieldsUntil.get()
		first      []redis.Cmder
		second     []redis.Cmder
	)
	for i := range reads {
		r := &reads[i]
		keyTTLs[i] = redis.NewIntCmd(ctx, "pttl", r.Key.Name)
		keyTTLs[i].SetVal(notAsked)
		first = append(first, keyTTLs[i])
		switch {
		case withFields && len(r.Fields) > 0:
			fieldTTLs[i] = newHPTTL(ctx, r.Key.Name, r.Fields)
			first = append(first, fieldTTLs[i])
		case withFields && r.Command.readsAllFields:
			fieldLists[i] = redis.NewStringSliceCmd(ctx, "hrandfield", r.Key.Name, maxFields)
			first = append(first, fieldLists[i])
		}
	}
	exec(ctx, first)
	for i, list := range fieldLists {
		if list != nil && x.isUsable(list.Err()) && len(list.Val()) > 0 {
			fieldTTLs[i] = newHPTTL(ctx, reads[i].Key.Name, list.Val())
			second = append(second, fieldTTLs[i])
		}
	}
	if len(second) > 0 {
		exec(ctx, second)
	}

	expiries := make([]expiry, len(reads))
	for i, ttl := range keyTTLs {
		e := expiry{keyMs: ttl.Val(), fieldMs: noExpiry, err: ttl.Err()}
		if e.err == nil && e.keyMs == notAsked {
			e.err = errNotAsked
		}
		if fields := fieldTTLs[i]; fields != nil && x.isUsable(fields.Err()) {
			e.fieldMs = earliest(fields.Val())
		} else if fields != nil && rediserr.IsNoReply(fields.Err()) {
			e.err = fields.Err()
		}
		expiries[i] = e
	}
	return expiries
}

// notAsked stays in a PTTL that one of the application's hooks did not pass on.
const notAsked = -3

var errNotAsked = errors.New("the PTTL was not sent")

// isUsable takes the error of a command about fields, and leaves such commands out for a while if the server refuses them.
func (x *expiryReader) isUsable(err error) bool {
	const retryUnknown = 10 * time.Minute
	switch {
	case rediserr.IsUnknownCommand(err):
		x.skipFieldsUntil.set(Now() + retryUnknown)
	case rediserr.IsForbidden(err):
		x.problems.AddRefusal("a hash field may be served after its own TTL, within the staleness bound", err)
		x.skipFieldsUntil.set(Now() + retryRefused)
	}
	return err == nil
}

func newHPTTL(ctx context.Context, key string, fields []string) *redis.IntSliceCmd {
	args := []any{"hpttl", key, "fields", len(fields)}
	for _, field := range fields {
		args = append(args, field)
	}
	return redis.NewIntSliceCmd(ctx, args...)
}

// earliest returns the least of the TTLs, or noExpiry if none is one.
func earliest(ttls []int64) int64 {
	least := int64(noExpiry)
	for _, ttl := range ttls {
		if ttl >= 0 && (least == noExpiry || ttl < least) {
			least = ttl
		}
	}
	return least
}
