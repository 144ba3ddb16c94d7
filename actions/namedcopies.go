package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/copies"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// namedCopyWriter writes a rule's named copies in rounds. Each round reads the original
// once, and gives each copy a goroutine, so that a node which hangs holds up only its own.
type namedCopyWriter struct {
	rule    *rule.Rule
	writing sync.WaitGroup

	mu sync.Mutex
	// copies is parallel to the rule's.
	copies []namedCopyState
	// readErr is why the original could not be read in the latest round.
	readErr   error
	lastWrite time.Time
}

type namedCopyState struct {
	// busy is set while an earlier round is still at work on the copy.
	busy bool
	err  error
}

// copyRound is what the goroutines of one round share.
type copyRound struct {
	store copyStore
	// clockRead receives from each goroutine when it has its node's time, or has failed.
	clockRead chan struct{}
	// read is closed once the fields below are set.
	read      chan struct{}
	readBegan time.Time
	original  copies.Original
	err       error
}

// takenOverError says that the application has made a key of a copy's name.
type takenOverError struct{ name string }

func (e takenOverError) Error() string {
	return keyText(e.name) + " is now an application's key, and is left alone"
}

func newNamedCopyWriter(r *rule.Rule) *namedCopyWriter {
	return &namedCopyWriter{rule: r, copies: make([]namedCopyState, len(r.Copies))}
}

// round returns once it has read the original. It waits for longestWait at most for the copies' nodes to tell their time.
func (w *namedCopyWriter) round(ctx context.Context, store copyStore, longestWait time.Duration) {
	round := &copyRound{store: store, clockRead: make(chan struct{}, len(w.copies)), read: make(chan struct{})}
	defer close(round.read)
	begun := w.beginIdleCopies(ctx, round)
	if begun == 0 {
		return
	}
	// On a slow link every node is slow, so the wait begins with the first answer.
	var timeout <-chan time.Time
	for answered := 0; answered < begun; answered++ {
		select {
		case <-round.clockRead:
			timeout = cmp.Or(timeout, time.After(longestWait))
		case <-timeout:
			answered = begun
		}
	}
	round.readBegan = time.Now()
	round.original, round.err = store.readOriginal(ctx, w.rule)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readErr = round.err
}

func (w *namedCopyWriter) beginIdleCopies(ctx context.Context, round *copyRound) (begun int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, name := range copiesOf(w.rule) {
		if w.copies[i].busy {
			continue
		}
		w.copies[i].busy = true
		begun++
		w.writing.Go(func() {
			written, err := w.write(ctx, round, name)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.copies[i] = namedCopyState{err: err}
			if written {
				w.lastWrite = time.Now()
			}
		})
	}
	return begun
}

func (w *namedCopyWriter) write(ctx context.Context, round *copyRound, name string) (written bool, err error) {
	n, before, err := round.store.readClock(ctx, name)
	answered := time.Now()
	round.clockRead <- struct{}{}
	if err != nil {
		return false, err
	}
	<-round.read
	switch {
	case round.err != nil:
		return false, nil
	case answered.After(round.readBegan):
		return false, fmt.Errorf("%s is too slow to keep %s in step", n.addr, keyText(name))
	}
	ours, err := round.store.writeNamed(ctx, w.rule, n, name, round.original.Payload, round.original.ExpiryMs(before))
	if err == nil && !ours {
		err = takenOverError{name}
	}
	return err == nil, err
}

// status returns when a copy was last written, whether a new connection could help with any current problem, and the first of those.
func (w *namedCopyWriter) status() (lastWrite time.Time, reconnect bool, problem error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	errs := []error{w.readErr}
	for _, c := range w.copies {
		errs = append(errs, c.err)
	}
	reconnect = slices.ContainsFunc(errs, func(err error) bool {
		_, tooLarge := errors.AsType[*copies.TooLargeError](err)
		_, takenOver := errors.AsType[takenOverError](err)
		return err != nil && !tooLarge && !takenOver
	})
	return w.lastWrite, reconnect, cmp.Or(errs...)
}
