package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// ErrSoldOut is the answer to taking more than is left of a Stock.
var ErrSoldOut = errors.New("keyheat: sold out")

// Stock is a Counter that never goes below zero.
type Stock struct{ number number }

// Stock returns the stock figure at a key. A missing key has none.
func (h *Heat) Stock(key string) Stock { return Stock{newNumber(h, key)} }

// Take takes all of the amount, or none. It returns ErrSoldOut only if less is left in all.
// Under a merge rule, concurrent calls wait in a queue, and go out as one script that serves them in order.
func (s Stock) Take(ctx context.Context, amount int64) error {
	// A script with this many amounts holds the server up for under a millisecond.
	const maxQueued = 1000
	if err := checkAmount(amount); err != nil {
		return err
	}
	queue := engine.Queue{Operation: "take", MaxWrites: maxQueued, MaxSum: split.MaxAmount}
	result, answered, err := s.number.merge(ctx, queue, amount, s.takeInOrder)
	switch {
	case err != nil || answered && result == taken:
		return err
	case answered && result == soldOut:
		return ErrSoldOut
	}
	return s.takeAlone(ctx, amount)
}

// These are the results of a take that was queued.
const (
	taken int64 = iota + 1
	soldOut
	// notHere means that the one place that was asked has too little of a split stock.
	notHere
)

// takeInOrder sends a queue's takes to one place: the original, or a part.
func (s Stock) takeInOrder(ctx context.Context, amounts []int64) (results []int64, err error) {
	n, short := s.number, notHere
	var served []bool
	if parts, _ := n.heat.layouts.get(n.Key); len(parts) > 0 {
		served, err = n.TakeInOrderFromPart(ctx, parts[rand.N(len(parts))], amounts)
	} else {
		served, parts, err = n.TakeInOrder(ctx, amounts)
		n.heat.layouts.set(n.Key, parts)
		if len(parts) == 0 && err == nil {
			short = soldOut
		}
	}
	if len(served) != len(amounts) {
		return nil, cmp.Or(err, errors.New("keyheat: the script's reply does not fit its amounts"))
	}
	results = slices.Repeat([]int64{short}, len(amounts))
	for i := range results {
		if served[i] {
			results[i] = taken
		}
	}
	return results, nil
}

func (s Stock) takeAlone(ctx context.Context, amount int64) error {
	n, known := s.number, &s.number.heat.layouts
	tried, _ := known.get(n.Key)
	done, err := s.takeFromParts(ctx, tried, amount)
	for !done && err == nil {
		var listed []split.Part
		done, listed, err = n.Take(ctx, amount)
		// While the original has enough, no parts are listed, and asking them first would only cost more.
		known.set(n.Key, listed)
		switch {
		case done || err != nil:
		case len(listed) == 0:
			return ErrSoldOut
		case len(tried) == 0 || tried[0].Epoch != listed[0].Epoch:
			tried = listed
			done, err = s.takeFromParts(ctx, tried, amount)
		default:
			// No one place has enough, but all of them together may.
			err = s.foldOne(ctx, listed)
		}
	}
	return err
}

func (s Stock) foldOne(ctx context.Context, parts []split.Part) (err error) {
	for _, p := range parts {
		err = s.number.Fold(ctx, p, false)
		if err == nil {
			break
		}
	}
	return err
}

func (s Stock) takeFromParts(ctx context.Context, parts []split.Part, amount int64) (done bool, err error) {
	first := rand.N(max(len(parts), 1))
	for turn := range parts {
		done, err := s.number.TakeFromPart(ctx, parts[(first+turn)%len(parts)], amount)
		if done || err != nil && !rediserr.WasNotApplied(err) {
			return done, err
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
