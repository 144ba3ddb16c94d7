package sample

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	// A suspect gets a burst to refute it, and then confirmBursts more, at least confirmInterval apart on average.
	confirmBursts          = 5
	confirmInterval        = 10 * time.Millisecond
	longestConfirmingBurst = 5 * time.Millisecond
	// After a suspect, the next must wait for a while, and for longer if the reserve cannot pay for it.
	suspectInterval, unaffordableInterval = 300 * time.Millisecond, 5 * time.Second
)

// suspect follows a key that one burst has shown to be newly hot.
//
// If the next burst agrees, an early poll closes the model's bucket, which is mostly of the time before the
// key rose. The bursts that follow go into a bucket of their own, and a second early poll hands that over.
// The verdict therefore rests on bursts that had no part in choosing the key.
type suspect struct {
	key        snapshot.Key
	confirming bool
	wantsPoll  bool
	// bursts counts those since the one that showed the key. It was in sightings of their commands.
	bursts, sightings, commands int
	ended                       time.Time

	// counts is reused from burst to burst.
	counts map[uint64]int
	seed   maphash.Seed
}

func (s *suspect) earlyPoll() *snapshot.Key {
	if !s.wantsPoll {
		return nil
	}
	return new(s.key)
}

func (s *suspect) observe(batch *model.Batch, focus model.Focus, affordable bool, now time.Time) {
	if s.confirming {
		s.confirm(batch, focus.HotShare, now)
		return
	}
	wait := suspectInterval
	if !affordable {
		wait = unaffordableInterval
	}
	if focus.HotShare == 0 || now.Sub(s.ended) < wait {
		return
	}
	if key, found := s.newLeader(batch, focus); found {
		*s = suspect{key: key, confirming: true, counts: s.counts, seed: s.seed}
	}
}

func (s *suspect) confirm(batch *model.Batch, hotShare float64, now time.Time) {
	s.bursts++
	s.commands += batch.Ops
	for i := range batch.Accesses {
		if a := &batch.Accesses[i]; a.DB == s.key.DB && string(a.Key) == string(s.key.Raw) {
			s.sightings++
		}
	}
	// A burst of a few commands can miss even a hot key, so one sighting too few is allowed for.
	refuted := float64(s.sightings+1) < hotShare/2*float64(s.commands) || s.bursts > 1 && s.sightings == 0
	s.wantsPoll = !refuted && (s.bursts == 1 || s.bursts > confirmBursts)
	if refuted || s.bursts > confirmBursts {
		s.confirming = false
		s.ended = now
	}
}

// newLeader returns a key that has a hot share of the batch, and several times the share that the model knows of.
// A key that has a hot share already is no news.
func (s *suspect) newLeader(batch *model.Batch, focus model.Focus) (key snapshot.Key, found bool) {
	const leastSightings, growth = 3, 2.5
	if s.counts == nil {
		s.counts = map[uint64]int{}
		s.seed = maphash.MakeSeed()
	}
	clear(s.counts)
	var previous uint64
	for i := range batch.Accesses {
		a := &batch.Accesses[i]
		id := maphash.Bytes(s.seed, a.Key) + uint64(a.DB)
		// A pipeline that repeats one key is one sighting.
		if id == previous && a.Pipelined {
			continue
		}
		previous = id
		s.counts[id]++
		share := float64(s.counts[id]) / float64(batch.Ops)
		if s.counts[id] < leastSightings || share < focus.HotShare || len(a.Key) > escape.MaxKeyBytes {
			continue
		}
		known := slices.IndexFunc(focus.BusyKeys, func(k model.KeyShare) bool { return k.DB == a.DB && string(k.Raw) == string(a.Key) })
		if known < 0 || focus.BusyKeys[known].Share < focus.HotShare && share > growth*focus.BusyKeys[known].Share {
			return snapshot.NewKey(string(a.Key), a.DB, ""), true
		}
	}
	return snapshot.Key{}, false
}
