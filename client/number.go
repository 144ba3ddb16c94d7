package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/keyheat/keyheat/internal/protocol/split"
)

// ErrSoldOut is the answer to taking more than is left of a Stock.
var ErrSoldOut = errors.New("keyheat: sold out")

// Counter is an integer key that an operator can split over several nodes while
// it is in use. Until then it is the plain key. All of the key's callers must use this type.
//
// No write is sent twice. After an error from the network or the context, it may or may not have been applied.
type Counter struct{ number number }

// Counter returns the counter at a key, which need not exist. It is cheap, and safe for concurrent use.
func (h *Heat) Counter(key string) Counter { return Counter{h.number(key)} }

// Add returns when the server has acknowledged it. The delta may be negative.
// Under a merge rule, concurrent calls go out as one.
func (c Counter) Add(ctx context.Context, delta int64) error {
	if answered, err := c.number.addMerged(ctx, delta); answered {
		return err
	}
	return c.number.add(ctx, delta)
}

// Value is the sum of the key and its parts. It has every Add that returned before it began.
func (c Counter) Value(ctx context.Context) (int64, error) { return c.number.Value(ctx) }

// Stock is a Counter that never goes below zero.
type Stock struct{ number number }

// Stock returns the stock figure at a key. A missing key has none.
func (h *Heat) Stock(key string) Stock { return Stock{h.number(key)} }

// Take takes all of the amount, or none. It returns ErrSoldOut only if less is left in all.
func (s Stock) Take(ctx context.Context, amount int64) error {
	if err := checkAmount(amount); err != nil {
		return err
	}
	n, known := s.number, &s.number.heat.layouts
	tried, _ := known.get(n.Key)
	taken, err := s.takeFromParts(ctx, tried, amount)
	for !taken && err == nil {
		var listed []split.Part
		if taken, listed, err = n.Take(ctx, amount); taken || len(listed) == 0 {
			// While the original has enough, asking the parts first would only cost more.
			if known.set(n.Key, nil); !taken && err == nil {
				return ErrSoldOut
			}
		} else if known.set(n.Key, listed); len(tried) == 0 || tried[0].Epoch != listed[0].Epoch {
			tried = listed
			taken, err = s.takeFromParts(ctx, tried, amount)
		} else {
			// No one place has enough, but all of them together may.
			err = s.foldOne(ctx, listed)
		}
	}
	return err
}

func (s Stock) foldOne(ctx context.Context, parts []split.Part) (err error) {
	for _, p := range parts {
		if err = s.number.Fold(ctx, p, false); err == nil {
			break
		}
	}
	return err
}

func (s Stock) takeFromParts(ctx context.Context, parts []split.Part, amount int64) (taken bool, err error) {
	first := rand.N(max(len(parts), 1))
	for turn := range parts {
		if taken, err := s.number.TakeFromPart(ctx, parts[(first+turn)%len(parts)], amount); taken || err != nil && !neverApplied(err) {
			return taken, err
		}
	}
	return false, nil
}

// PutBack adds to the stock, such as what a cancelled order had taken.
func (s Stock) PutBack(ctx context.Context, amount int64) error {
	if err := checkAmount(amount); err != nil {
		return err
	}
	if parts, _ := s.number.heat.layouts.get(s.number.Key); len(parts) > 0 && parts[0].Share == 0 {
		// The original may be below zero, and what is put back must make up for that first.
		_, err := s.number.Add(ctx, amount, false)
		return err
	}
	return s.number.add(ctx, amount)
}

// Left is for showing. Only Take decides whether there is enough.
func (s Stock) Left(ctx context.Context) (int64, error) { return s.number.Value(ctx) }

func checkAmount(amount int64) error {
	if amount < 1 || amount > split.MaxAmount {
		return fmt.Errorf("keyheat: an amount of stock must be from 1 to 2^52, not %d", amount)
	}
	return nil
}

type number struct {
	split.Number
	heat *Heat
}

func (h *Heat) number(key string) number { return number{split.Number{Key: key, Run: h.runScript}, h} }

func (n number) add(ctx context.Context, delta int64) error {
	parts, wasSplit := n.heat.layouts.get(n.Key)
	if len(parts) > 0 {
		if added, err := n.AddToPart(ctx, parts[rand.N(len(parts))], delta); added || err != nil && !neverApplied(err) {
			return err
		}
	}
	// Few keys are ever split, and one that is hot enough for it is soon found out.
	const oneIn = 32
	asks := wasSplit || rand.N(oneIn) == 0
	parts, err := n.Add(ctx, delta, asks)
	if err == nil && asks {
		n.heat.layouts.set(n.Key, parts)
	}
	return err
}
