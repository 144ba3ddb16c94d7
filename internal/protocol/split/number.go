// Package split is how a number or a collection is spread over several keys.
// Applications and keyheat run the same steps. docs/reference/splits.md describes them.
package split

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/slot"
)

const (
	// MaxAmount bounds a split number's original, and what each part has gained or lost.
	MaxAmount = 1 << 52
	// MaxParts is the most parts that a number can be split into.
	MaxParts = 64
)

// errLostPart says that a part has gone, with whatever it had counted.
var errLostPart = errors.New("a part of the split key is missing, as after a failover or a deletion; " +
	"keyheat act split KEY --withdraw folds the rest back")

// Runner runs a script on the node of its first key.
type Runner func(ctx context.Context, script *Script, keys []string, args ...any) ([]string, error)

// Number is a key whose value is its own, plus the share and the delta of each part that its layout lists.
type Number struct {
	Key string
	Run Runner
}

// Part is an entry of a layout. It never changes.
type Part struct {
	Name, Epoch string
	// Share is how much of the value the part was given at the split.
	Share int64
}

func (p Part) entry() string { return p.Epoch + ":" + strconv.FormatInt(p.Share, 10) }

// LayoutSuffix ends the name of each layout.
const LayoutSuffix = rule.PartMark + "layout"

// LayoutKey returns the name of the layout: the hash that lists a key's parts. It is in the key's own slot,
// and exists only while the key is split.
func LayoutKey(key string) string {
	return rule.Retagged(key, slot.TagFor(slot.Of(key))) + LayoutSuffix
}

// ParseLayout reads a layout from its alternating fields and values, as HGETALL returns them.
func ParseLayout(fields []string) (parts []Part, err error) {
	for pair := range slices.Chunk(fields, 2) {
		epoch, share, _ := strings.Cut(pair[len(pair)-1], ":")
		p := Part{Name: pair[0], Epoch: epoch}
		p.Share, err = strconv.ParseInt(share, 10, 64)
		if err != nil || !strings.Contains(p.Name, rule.PartMark) {
			return nil, errors.New("the split key's layout cannot be read")
		}
		parts = append(parts, p)
	}
	return parts, nil
}

// done begins the reply of a script that has done what was asked.
const done = "ok"

// IsDone reports whether a script's reply says that it did what was asked.
func IsDone(reply []string) bool { return len(reply) > 0 && reply[0] == done }

func (n Number) onOriginal(ctx context.Context, script *Script, args ...any) (first string, parts []Part, err error) {
	reply, err := n.Run(ctx, script, []string{n.Key, LayoutKey(n.Key)}, args...)
	if err != nil {
		return "", nil, err
	}
	parts, err = ParseLayout(reply[1:])
	return reply[0], parts, err
}

func (n Number) onPart(ctx context.Context, script *Script, p Part, args ...any) ([]string, error) {
	return n.Run(ctx, script, []string{p.Name}, append([]any{p.Epoch}, args...)...)
}

// Add adds to the original, which is correct whether or not the number is split. With wantParts, it also returns the parts.
func (n Number) Add(ctx context.Context, delta int64, wantParts bool) ([]Part, error) {
	if delta == math.MinInt64 {
		return nil, fmt.Errorf("adding %d to %.80q would overflow", delta, n.Key)
	}
	if !wantParts {
		if reply, err := n.Run(ctx, AddToOriginal, []string{n.Key}, delta, -delta); err != nil || IsDone(reply) {
			return nil, err
		}
	}
	outcome, parts, err := n.onOriginal(ctx, AddToOriginal, delta, -delta)
	if outcome == done {
		// An unreadable layout must not make the caller add again.
		err = nil
	}
	return parts, err
}

// Take takes the amount from the original. If the original has too little, Take returns the parts, which may have more.
// The stock as a whole is short only if there are no parts.
func (n Number) Take(ctx context.Context, amount int64) (taken bool, parts []Part, err error) {
	outcome, parts, err := n.onOriginal(ctx, takeFromOriginal, amount)
	return outcome == done, parts, err
}

// TakeInOrder is Take for several callers, in one step. It passes over an amount that
// there is too little left for, and goes on to the next. Together they must not exceed MaxAmount.
func (n Number) TakeInOrder(ctx context.Context, amounts []int64) (taken []bool, parts []Part, err error) {
	outcome, parts, err := n.onOriginal(ctx, takeInOrder, withAmounts(nil, amounts)...)
	if outcome == "" {
		return nil, nil, err
	}
	// The error can only be that of an unreadable layout, which does not undo what was taken.
	return parseServed(outcome), parts, err
}

// TakeInOrderFromPart is TakeInOrder on one part. A part that is closed serves none.
func (n Number) TakeInOrderFromPart(ctx context.Context, p Part, amounts []int64) (taken []bool, err error) {
	reply, err := n.onPart(ctx, takeInOrderFromPart, p, withAmounts([]any{p.Share}, amounts)...)
	if err != nil {
		return nil, err
	}
	return parseServed(reply[0]), nil
}

func withAmounts(args []any, amounts []int64) []any {
	for _, amount := range amounts {
		args = append(args, amount)
	}
	return args
}

func parseServed(outcome string) []bool {
	served := make([]bool, len(outcome))
	for i := range served {
		served[i] = outcome[i] == '1'
	}
	return served
}

// AddToPart adds to one part. It reports false, and adds nothing, if the part is sealed, gone or full.
func (n Number) AddToPart(ctx context.Context, p Part, delta int64) (added bool, err error) {
	reply, err := n.onPart(ctx, addToPart, p, delta)
	return IsDone(reply), err
}

// TakeFromPart takes the amount from one part. It reports false, and takes nothing, if the part has too little or is closed.
func (n Number) TakeFromPart(ctx context.Context, p Part, amount int64) (taken bool, err error) {
	reply, err := n.onPart(ctx, addToPart, p, -amount, p.Share)
	return IsDone(reply), err
}

// Parts reads the layout.
func (n Number) Parts(ctx context.Context) ([]Part, error) {
	_, parts, err := n.onOriginal(ctx, readOriginal)
	return parts, err
}

// Value returns the sum of the original and its parts, which includes every change that was acknowledged before it began.
//
// A part that is folded meanwhile is still counted once: the original was read
// before its credit, and a sealed part keeps its delta until it is removed.
func (n Number) Value(ctx context.Context) (int64, error) {
	for {
		text, parts, err := n.onOriginal(ctx, readOriginal)
		if err != nil {
			return 0, err
		}
		sum, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return 0, fmt.Errorf("the value of %.80q is not an integer", n.Key)
		}
		replies, errs := make([][]string, len(parts)), make([]error, len(parts))
		var reading sync.WaitGroup
		for i, p := range parts {
			reading.Go(func() { replies[i], errs[i] = n.onPart(ctx, readDelta, p) })
		}
		reading.Wait()
		moved := false
		for i, p := range parts {
			amount, folded, err := n.amountOf(ctx, p, replies[i], errs[i])
			if err != nil {
				return 0, err
			}
			sum += amount
			moved = moved || folded
		}
		if !moved {
			return sum, nil
		}
	}
}

// amountOf returns what a part holds, given its reply to readDelta.
// A part that is not as listed has been folded by someone else, or is lost.
func (n Number) amountOf(ctx context.Context, p Part, reply []string, err error) (amount int64, folded bool, _ error) {
	if err != nil {
		return 0, false, err
	}
	if !IsDone(reply) {
		parts, err := n.Parts(ctx)
		if err != nil || !slices.Contains(parts, p) {
			return 0, true, err
		} else if reply[0] == "missing" {
			return p.Share, false, errLostPart
		}
	}
	delta, err := strconv.ParseInt(reply[1], 10, 64)
	if err != nil {
		return 0, false, fmt.Errorf("a part of the split key cannot be read: %w", err)
	}
	return p.Share + delta, false, nil
}

// Fold moves a part's value back to the original: it seals the part, credits it, and removes it.
// Anyone may do so, at the same time as others, or after one who was killed at any step.
// With ignoreLost, a lost part is credited with the share that it began with.
func (n Number) Fold(ctx context.Context, p Part, ignoreLost bool) error {
	reply, err := n.onPart(ctx, readDelta, p, "seal")
	amount, folded, err := n.amountOf(ctx, p, reply, err)
	if folded || err != nil && (!ignoreLost || !errors.Is(err, errLostPart)) {
		return err
	}
	if _, _, err := n.onOriginal(ctx, credit, p.Name, p.entry(), amount); err != nil {
		return err
	}
	_, err = n.onPart(ctx, removeSealed, p)
	return err
}

// Split spreads an unsplit number over new parts. No attempt may share its epoch with another.
func (n Number) Split(ctx context.Context, epoch string, names []string) error {
	args := []any{epoch}
	for _, name := range names {
		if _, err := n.onPart(ctx, resetPart, Part{Name: name, Epoch: epoch}); err != nil {
			return err
		}
		args = append(args, name)
	}
	_, _, err := n.onOriginal(ctx, commit, args...)
	return err
}

// Discard removes what is left of a part that the layout does not list.
func (n Number) Discard(ctx context.Context, name string) error {
	_, err := n.Run(ctx, resetPart, []string{name})
	return err
}
