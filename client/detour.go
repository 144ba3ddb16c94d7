package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// detourTimeout is the most that a copy or a replica that hangs adds to a read.
const detourTimeout = 250 * time.Millisecond

// withinPatience keeps half of the caller's time for the caller's own request.
func withinPatience(ctx context.Context, most time.Duration) (context.Context, context.CancelFunc) {
	if deadline, limited := ctx.Deadline(); limited {
		most = min(most, time.Until(deadline)/2)
	}
	return context.WithTimeout(ctx, most)
}

// rest is how long reads go straight to the original after a detour has found nothing.
func (l *lease) rest() time.Duration { return min(l.stale, time.Second) }

// detour is another place to read a key.
type detour struct {
	side *side
	name string
	// missing is called if the key is not there.
	missing func()
}

// takeDetours answers those reads that a copy or a replica can.
func (h *Heat) takeDetours(ctx context.Context, reads []*read) {
	if len(reads) == 1 {
		h.takeDetour(ctx, reads)
		return
	}
	byKey := map[*ruledKey][]*read{}
	for _, r := range reads {
		byKey[r.question.key] = append(byKey[r.question.key], r)
	}
	var reading sync.WaitGroup
	for _, reads := range byKey {
		reading.Go(func() { h.takeDetour(ctx, reads) })
	}
	reading.Wait()
}

// chooseDetour returns nil for the original.
func (h *Heat) chooseDetour(ctx context.Context, r *read) (d *detour) {
	// For one bound after its own write, the process could otherwise read what came before.
	usable := func(l *lease) bool { return h.inForce(l, r.began) && r.began-r.question.key.wroteAt.get() > l.stale }
	if l := r.rules.copies; usable(l) {
		d = h.chooseCopy(ctx, l)
	}
	if l := r.rules.replicas; d == nil && usable(l) {
		d = chooseReplica(l, r.question.key.name)
	}
	return d
}

// takeDetour serves reads of one key.
func (h *Heat) takeDetour(callerCtx context.Context, reads []*read) {
	d := h.chooseDetour(callerCtx, reads[0])
	if d == nil {
		return
	}
	ctx, cancel := withinPatience(callerCtx, detourTimeout)
	defer cancel()

	replies, err := d.read(ctx, reads)
	switch {
	case errors.Is(err, errMissing):
		d.missing()
	case err == nil:
		for i, reply := range replies {
			if r := reads[i]; isReply(reply.err) {
				reply.answer(r.cmd)
				r.answered = true
				h.remember(r)
			}
		}
	case callerCtx.Err() == nil:
		h.problems.addRefusal("a copy or a replica cannot be read", err)
		h.fail(d.side)
	}
}

var errMissing = errors.New("the key is not there")

// read returns errMissing rather than replies that only say that the key is not
// there: the original may well be. A missing key reads as an empty one, so
// empty replies are asked for again, in one transaction with EXISTS.
func (d *detour) read(ctx context.Context, reads []*read) ([]reply, error) {
	key := reads[0].question.key
	if !key.oftenEmpty.Load() {
		if replies, proven, err := d.ask(ctx, d.side.Pipeline(), reads); proven || err != nil {
			return replies, err
		}
	}
	tx := d.side.TxPipeline()
	exists := tx.Exists(ctx, d.name)
	replies, proven, err := d.ask(ctx, tx, reads)
	checked := err == nil && exists.Err() == nil
	key.oftenEmpty.Store(checked && !proven && exists.Val() > 0)
	switch {
	case checked && exists.Val() == 0:
		return nil, errMissing
	case checked || err != nil:
		return replies, err
	}
	return nil, nil
}

// ask reports whether each reply proves that the key is there. Its error is for
// the server's failure, not for a command that the original would refuse too.
func (d *detour) ask(ctx context.Context, pipe redis.Pipeliner, reads []*read) (replies []reply, proven bool, err error) {
	clones := make([]redis.Cmder, len(reads))
	for i, r := range reads {
		clones[i] = r.cmd.Clone()
		clones[i].Args()[1] = d.name
		_ = pipe.Process(ctx, clones[i]) // only queues
	}
	_, err = pipe.Exec(ctx)
	proven = true
	for _, clone := range clones {
		reply := replyOf(clone)
		if isReply(reply.err) {
			_, proof := weigh(reply.value)
			proven = proven && proof
		}
		replies = append(replies, reply)
	}
	if isReply(err) || isCallersFault(err) {
		return replies, proven, nil
	}
	return nil, false, err
}

func isCallersFault(err error) bool {
	code, _ := refusalOf(err)
	return code == "ERR" || code == "WRONGTYPE" || code == "EXECABORT"
}
