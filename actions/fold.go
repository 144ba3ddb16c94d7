package actions

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/protocol/split"
)

// examineLayout returns the change that folds a number's parts back.
func (d *draft) examineLayout(ctx context.Context, key string) (*journal.Split, error) {
	fold := &journal.Split{Key: []byte(key), Type: journal.Number}
	fields := redis.NewStringSliceCmd(ctx, "HGETALL", split.LayoutKey(key))
	if err := d.ask(ctx, d.site.primaryOf(ctx, key), fields); err != nil || d.refused() {
		return fold, err
	}
	parts, err := split.ParseLayout(fields.Val())
	var lost []string
	for _, p := range parts {
		fold.Former = append(fold.Former, []byte(p.Name))
		if isLost, err := d.isLost(ctx, key, p.Name); err != nil || d.refused() {
			return fold, err
		} else if isLost {
			lost = append(lost, brief(p.Name))
		}
	}
	if fold.IgnoreLostParts = len(lost) > 0; fold.IgnoreLostParts {
		d.object(Risk, "lost-part", "Set the value right afterwards, from your records.",
			"Missing: %s. Each is taken to hold what it was given at the split, so what was added or sold there since is lost.", some(lost))
	}
	return fold, err
}

func (d *draft) isLost(ctx context.Context, key, part string) (bool, error) {
	n, exists := d.site.primaryOf(ctx, part), redis.NewIntCmd(ctx, "EXISTS", part)
	if n.migrates(part) {
		d.objectToMigration(part)
		return false, nil
	}
	if err := d.ask(ctx, n, exists); err != nil || d.refused() || exists.Val() > 0 {
		return false, err
	}
	// An application may have folded it just now.
	entry := redis.NewStringCmd(ctx, "HGET", split.LayoutKey(key), part)
	err := d.ask(ctx, d.site.primaryOf(ctx, key), entry)
	return entry.Val() != "", err
}

// planFold takes a number's split back, whoever made it.
func (d *draft) planFold(ctx context.Context, key string) error {
	d.Title = "Fold the parts of " + brief(key) + " back"
	fold, err := d.examineLayout(ctx, key)
	if err != nil || d.refused() {
		return err
	}
	if len(fold.Former) == 0 {
		d.object(Refusal, "no-change", "The parts of a set or a hash go with keyheat undo.", "%s is no split number in db %d.", brief(key), d.site.db)
	}
	d.change.Split = fold
	d.sayFold(fold)
	return nil
}

func (d *draft) sayFold(fold *journal.Split) {
	d.say("value", "each part is sealed and added to %s, while its callers go on; the heat may return", brief(string(fold.Key)))
}

func (d *draft) undoSplit(ctx context.Context, made *journal.Split) error {
	key, names := string(made.Key), slices.Concat(made.Parts, made.Former)
	switch {
	case made.Type != journal.Number:
		d.change.Split = &journal.Split{Key: made.Key, Type: made.Type, Former: made.Parts}
		return d.guardOriginal(ctx, made)
	case len(made.Parts) == 0:
		return d.undoFold(ctx, made)
	}
	fold, err := d.examineLayout(ctx, key)
	if err != nil || d.refused() {
		return err
	}
	if slices.ContainsFunc(fold.Former, func(name []byte) bool { return !slices.Contains(stringsOf(names), string(name)) }) {
		d.object(Refusal, "overtaken", "keyheat act split KEY --withdraw folds that back.", "%s has been split anew since.", brief(key))
	}
	if len(fold.Former) == 0 {
		d.say("value", "all of it is back in %s already; what is left of the parts is removed", brief(key))
	} else {
		d.sayFold(fold)
	}
	fold.Former, d.change.Split = names, fold
	return nil
}

// undoFold splits the key again, with all the guards of a new split.
func (d *draft) undoFold(ctx context.Context, made *journal.Split) error {
	subjects, err := d.examine(ctx, string(made.Key))
	if err != nil || d.refused() {
		return err
	}
	d.Request.Count = max(len(made.Former), 2)
	return d.planNumber(ctx, subjects[0])
}

// guardUnsplit is for an action that would end a split number's original, and so a part of its value.
func (d *draft) guardUnsplit(ctx context.Context, s *subject, expiryMs int64) {
	if s.expires() || expiryMs == journal.NoExpiry {
		return
	}
	if layout := redis.NewStatusCmd(ctx, "TYPE", split.LayoutKey(s.key)); s.node.require(ctx, layout) == nil && layout.Val() != "none" {
		d.object(Refusal, "split-key", "Fold it back first.", "%s is split, and its parts would not expire with it.", brief(s.key))
	}
}
