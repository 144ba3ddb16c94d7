package actions

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/split"
)

func (d *draft) listNumber(ctx context.Context, change *journal.Split) {
	key, layout := string(change.Key), split.LayoutKey(string(change.Key))
	own := d.site.primaryOf(ctx, key)
	for _, name := range stringsOf(slices.Concat(change.Former, change.Parts)) {
		n := d.site.primaryOf(ctx, name)
		for _, words := range [][]any{{"EVAL", "", 1, name}, {"HMGET", name, ""}, {"HSET", name, "", ""}, {"UNLINK", name}} {
			d.needs(n, words...)
		}
	}
	d.needsScript(own, key)
	for _, words := range [][]any{{"GET", key}, {"INCRBY", key, 0}, {"DECRBY", key, 0}, {"HGET", layout, ""}, {"HDEL", layout, ""}} {
		d.needs(own, words...)
	}
	if len(change.Former) > 0 {
		name := string(change.Former[0])
		d.sends(d.site.primaryOf(ctx, name), "(and so on for each part)", "HSET", name, "sealed", "1")
		d.sends(own, "(in a script that takes the part off the layout)", "INCRBY", key, "AMOUNT")
		d.sends(d.site.primaryOf(ctx, name), "", "UNLINK", name)
	}
	if len(change.Parts) > 0 {
		name := string(change.Parts[0])
		d.sends(d.site.primaryOf(ctx, name), "(and so on for each part)", "HSET", name, "epoch", "EPOCH", "delta", "0")
		d.sends(own, "(for all parts, in one script that moves their shares out of the key)", "HSET", layout, name, "EPOCH:SHARE")
	}
}

// splitNumber picks up from wherever an earlier attempt stopped.
func (r *run) splitNumber(ctx context.Context, change *journal.Split) error {
	n, former, names := split.Number{Key: string(change.Key), Run: r.runScript}, stringsOf(change.Former), stringsOf(change.Parts)
	fields := redis.NewStringSliceCmd(ctx, "HGETALL", split.LayoutKey(n.Key))
	if err := r.site.primaryOf(ctx, n.Key).require(ctx, fields); err != nil {
		return err
	}
	parts, err := split.ParseLayout(fields.Val())
	if err != nil || slices.ContainsFunc(parts, func(p split.Part) bool { return slices.Contains(names, p.Name) }) {
		return err
	}
	for _, p := range parts {
		if !slices.Contains(former, p.Name) {
			return errors.New("another operator has just split the key")
		}
	}
	for _, p := range parts {
		if err := n.Fold(ctx, p, change.IgnoreLostParts); err != nil {
			return err
		}
		former = slices.DeleteFunc(former, func(name string) bool { return name == p.Name })
	}
	for _, name := range former {
		if err := n.Discard(ctx, name); err != nil {
			return fmt.Errorf("%s: %w", brief(name), err)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return n.Split(ctx, rand.Text()[:12], names)
}

func (r *run) runScript(ctx context.Context, script *split.Script, keys []string, args ...any) ([]string, error) {
	words := []any{"EVAL", script.Source, len(keys)}
	for _, key := range keys {
		words = append(words, key)
	}
	cmd := redis.NewStringSliceCmd(ctx, append(words, args...)...)
	err := r.writeTo(ctx, r.site.primaryOf(ctx, keys[0]), cmd)
	return cmd.Val(), err
}

func bytesOf(names []string) (all [][]byte) {
	for _, name := range names {
		all = append(all, []byte(name))
	}
	return all
}

func stringsOf(names [][]byte) (all []string) {
	for _, name := range names {
		all = append(all, string(name))
	}
	return all
}
