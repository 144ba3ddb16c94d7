package engine

import (
	"slices"
	"time"
)

// WarmKey is a key to read into the cache ahead of an event.
type WarmKey struct {
	Name string
	// Type is as TYPE gives it.
	Type string
}

// warm spreads the reads over the time that is left, since the whole fleet does the same at once.
func warm(s *shared, v *invalidator, rules []*activeRule) {
	const keysAtOnce = 50
	batchesLeft := (len(rules) + keysAtOnce - 1) / keysAtOnce
	for batch := range slices.Chunk(rules, keysAtOnce) {
		var (
			keys   []*Key
			toRead []WarmKey
		)
		for _, r := range batch {
			if key := s.keys.Table()[string(r.Key)]; key != nil && key.rules.Load().cache == r {
				toRead = append(toRead, WarmKey{key.Name, r.Load.Type})
				// A missing key is read only by a loader that owns it, so it may be none of this application's.
				if r.Load.Type != "none" {
					keys = append(keys, key)
				}
			}
		}
		v.trackAhead(s.tasks.ctx, keys)
		s.adapter.Warm(s.tasks.ctx, toRead)
		untilDue := clampMs(batch[0].Load.ByMs-s.clock.UnixMs(Now()), 0, forever)
		if !Sleep(s.tasks.ctx, untilDue/time.Duration(batchesLeft)) {
			return
		}
		batchesLeft--
	}
}
