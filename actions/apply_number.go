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

// numberApplier folds a number's former parts back, and splits it into new ones.
type numberApplier struct{ *attempt }

// apply resumes from wherever an earlier attempt stopped.
func (a numberApplier) apply(ctx context.Context, change *journal.Split) error {
	n := split.Number{Key: string(change.Key), Run: a.runScript}
	former, names := toStrings(change.Former), toStrings(change.Parts)
	fields := redis.NewStringSliceCmd(ctx, "HGETALL", split.LayoutKey(n.Key))
	if err := a.conn.primaryOf(ctx, n.Key).doAll(ctx, fields); err != nil {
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
			return fmt.Errorf("%s: %w", keyText(name), err)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return n.Split(ctx, rand.Text()[:12], names)
}

func (a numberApplier) runScript(ctx context.Context, script *split.Script, keys []string, args ...any) ([]string, error) {
	words := []any{"EVAL", script.Source, len(keys)}
	for _, key := range keys {
		words = append(words, key)
	}
	cmd := redis.NewStringSliceCmd(ctx, append(words, args...)...)
	err := a.writeTo(ctx, a.conn.primaryOf(ctx, keys[0]), cmd)
	return cmd.Val(), err
}
