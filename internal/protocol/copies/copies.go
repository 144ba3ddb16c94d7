// Package copies has the steps that fill a copy of a key. Applications and keyheat take the same steps, since the
// staleness bound holds only if all of them do. docs/reference/rules.md describes them.
//
// The steps are: read the clock of the copy's server, call ReadOriginal, and write the copy with the expiry that
// Original.ExpiryMs gives. However long any step is held up, the copy is then gone within the bound of that read.
package copies

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// TooLargeError says that a key was not read, because of its size.
type TooLargeError struct{ Limit int64 }

func (e *TooLargeError) Error() string {
	return "the key has grown past " + units.Bytes(float64(e.Limit)) + ", and is no longer copied"
}

// Original is a key as it was read for its copies.
type Original struct {
	// Payload is its DUMP, which is empty if the key is missing.
	Payload string
	// lifeMs is the staleness bound or the key's TTL, whichever is less.
	lifeMs, ruleExpiresMs int64
}

// ReadOriginal reads a rule's key from its primary. A DUMP of a large key stalls the server, so it checks the size first.
func ReadOriginal(ctx context.Context, source *redis.Client, r *rule.Rule, maxBytes int64) (Original, error) {
	key := string(r.Key)
	if err := checkSize(ctx, source, key, maxBytes); err != nil {
		return Original{}, err
	}
	tx := source.TxPipeline()
	dump, ttl := tx.Dump(ctx, key), redis.NewIntCmd(ctx, "pttl", key)
	_ = tx.Process(ctx, ttl) // only queues
	if _, err := tx.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return Original{}, err
	}
	if int64(len(dump.Val())) > withOverhead(maxBytes) {
		// It has grown since the check.
		return Original{}, &TooLargeError{maxBytes}
	}
	original := Original{Payload: dump.Val(), lifeMs: r.StaleMs, ruleExpiresMs: r.ExpiresMs}
	if ttl.Val() >= 0 {
		original.lifeMs = min(original.lifeMs, ttl.Val())
	}
	return original, nil
}

// withOverhead allows for the key's name, and for the allocator, which rounds up by as much as a quarter.
func withOverhead(bytes int64) int64 { return bytes + bytes/4 + 1024 }

func checkSize(ctx context.Context, source *redis.Client, key string, maxBytes int64) error {
	const allElements = 0
	bytes, err := source.MemoryUsage(ctx, key).Result()
	switch {
	case rediserr.IsForbidden(err):
		length, lengthErr := source.StrLen(ctx, key).Result()
		if rediserr.IsReply(lengthErr) {
			return fmt.Errorf("the key's size cannot be checked: %w", err)
		}
		bytes, err = length, lengthErr
	case err == nil && bytes <= withOverhead(maxBytes):
		// That figure comes from five elements, so it can miss one huge field. But it shows that counting them all is cheap.
		bytes, err = source.MemoryUsage(ctx, key, allElements).Result()
	}
	switch {
	case err != nil && !errors.Is(err, redis.Nil):
		return err
	case bytes > withOverhead(maxBytes):
		return &TooLargeError{maxBytes}
	}
	return nil
}

// ExpiryMs returns when a copy must expire, given the time on its server from before the original was read.
func (o Original) ExpiryMs(before time.Time) int64 {
	// A key lasts through the millisecond of its expiry.
	return min(before.UnixMilli()+o.lifeMs-1, o.ruleExpiresMs)
}

// Restore writes a copy, unless somebody else has done so meanwhile or the original is missing.
func (o Original) Restore(ctx context.Context, destination *redis.Client, name string, before time.Time) error {
	if o.Payload == "" {
		return nil
	}
	err := destination.Do(ctx, "restore", name, o.ExpiryMs(before), o.Payload, "absttl").Err()
	if rediserr.Code(err) == "BUSYKEY" {
		return nil
	}
	return err
}
