package model

import (
	"maps"
	"time"

	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
)

// bigKeySearch finds the keys that are hot by their bytes alone. A large value
// can fill a node's network at a rate that no leaderboard would list. So while a
// node moves more bytes than its busiest keys explain, the sizes of the rare keys
// in its sample are probed, and the big ones are followed over a longer window.
type bigKeySearch struct {
	found  map[uint64]*bigKey
	probed map[uint64]bool
	sizes  trimmedMean
	// began is zero while the node's bytes are explained.
	began time.Time
}

type bigKey struct {
	size     float64
	lastSeen time.Time
}

// AddKeySize records the size of one of the keys in Focus.BigKeyCandidates.
func (m *Model) AddKeySize(key snapshot.Key, size snapshot.Number, now time.Time) {
	m.withNode(key.Node, func(n *node) { n.sample.bigKeys.add(keyID(m.seed, string(key.Raw), key.DB), float64(size.Or(0)), now) })
}

func (s *bigKeySearch) add(id uint64, size float64, now time.Time) {
	const maxFound, maxProbed = 16, 4096
	if s.probed == nil || len(s.probed) >= maxProbed {
		s.probed = map[uint64]bool{}
	}
	s.probed[id] = true
	s.sizes.add(size)
	if size < diagnosis.SmallestBigKey {
		return
	}
	if s.found == nil {
		s.found = map[uint64]*bigKey{}
	}
	s.found[id] = &bigKey{size, now}
	if len(s.found) <= maxFound {
		return
	}
	// Where many keys are about as big, the one that has gone unseen for longest makes room.
	worth := func(key *bigKey) float64 { return key.size / (1 + now.Sub(key.lastSeen).Seconds()) }
	least := id
	for other, key := range s.found {
		if worth(key) < worth(s.found[least]) {
			least = other
		}
	}
	delete(s.found, least)
}

// trimmedMean is the usual size of the keys that were probed. It leaves the two largest
// out, so that one big key cannot pass for a part of every key.
type trimmedMean struct {
	count, sum float64
	largest    [2]float64
}

func (m *trimmedMean) add(size float64) {
	// Halving lets the mean follow a change in the keys.
	const memory = 4096
	if m.count >= memory {
		m.count /= 2
		m.sum /= 2
	}
	m.count++
	for i := range m.largest {
		if size > m.largest[i] {
			size, m.largest[i] = m.largest[i], size
		}
	}
	m.sum += size
}

func (m *trimmedMean) value() snapshot.Number {
	return snapshot.Ratio(m.sum, m.count-float64(len(m.largest))).Or(0)
}

// candidates returns the keys whose size could explain the node's bytes, the busiest first.
func (s *bigKeySearch) candidates(n *node, merger *merger, now time.Time) (keys []snapshot.Key) {
	const (
		limit = 128
		// A search that finds nothing rests for twice as long as it ran.
		searchFor, cycle = 10 * time.Second, 30 * time.Second
	)
	if s.began.IsZero() || now.Sub(s.began)%cycle > searchFor {
		return nil
	}
	for _, count := range merger.merge(n.polled.last(focusWindow)) {
		if count.writes < count.ops && !count.truncated && !s.probed[count.id] && len(keys) < limit {
			keys = append(keys, snapshot.NewKey(count.name, count.db, n.addr))
		}
	}
	return keys
}

// advance starts or ends the search, by the keys of the live window.
func (s *bigKeySearch) advance(keys []estimate, view *snapshot.Node, hotBandwidth snapshot.Number, now time.Time) {
	for i := range keys {
		e := &keys[i]
		if key := s.found[e.id]; key != nil && e.batches > 1 {
			key.lastSeen = now
		}
	}
	maps.DeleteFunc(s.found, func(id uint64, key *bigKey) bool {
		forgotten := now.Sub(key.lastSeen) > time.Minute
		if forgotten {
			delete(s.probed, id)
		}
		return forgotten
	})

	// Only a probe can show that a key which is read in parts is too small to matter, so those bytes count too.
	wanted := view.Signals.Unexplained.UncertainBytes >= max(diagnosis.ClearBelow*hotBandwidth, view.Signals.ClientBytes/4)
	switch {
	case wanted && s.began.IsZero():
		s.began = now
	case view.Signals.ClientBytes < hotBandwidth/2:
		// A key may have grown by the next search.
		*s = bigKeySearch{found: s.found}
	case !wanted:
		s.began = time.Time{}
	}
}

// refine estimates each big key that the window's sample sees too seldom from a
// longer window. INFO's exact bytes then narrow its rate down.
func (s *bigKeySearch) refine(keys []estimate, q *nodeQuery) []estimate {
	const preciseMargin = 0.3
	if len(s.found) == 0 || !(float64(q.view.Signals.ClientBytes) >= q.thresholds.Bandwidth/2) {
		return keys
	}
	var (
		longer     = newScaledSample(windowWithSimilarOutput(q.node.polled, q.window, float64(q.view.NetOut)), q.usage, q.now)
		refined    []estimate
		theirBytes snapshot.Number
	)
	for id, key := range s.found {
		count, listed := longer.window.count(id), findEstimate(keys, id)
		if count.writes == count.ops || listed != nil && listed.Margin() < preciseMargin {
			continue
		}
		e := longer.estimateKey(&count, q.node.addr)
		e.Size = q.node.tracker.info(id).size().Or(snapshot.Number(key.size))
		// A key that is far too small for its node's bytes is just one of many.
		if e.Reads*e.Size < min(snapshot.Number(q.thresholds.Bandwidth), q.view.Signals.ClientBytes)/10 {
			continue
		}
		e.notable = true
		refined = append(refined, e)
		theirBytes += e.Ops * e.wholeValueFraction * e.Size
	}
	bytesLeft := q.view.NetOut
	for i := range keys {
		if e := &keys[i]; findEstimate(refined, e.id) == nil {
			bytesLeft -= (e.Ops * e.wholeValueFraction * q.node.tracker.info(e.id).size()).Or(0)
		}
	}
	sortByDemand(refined)
	for _, e := range refined {
		if e.batches >= batchesToProve && e.wholeValueFraction > 0 && theirBytes > 0 {
			e.setOps(min(max(e.Ops*bytesLeft/theirBytes, e.OpsLow), e.OpsHigh))
		}
		if listed := findEstimate(keys, e.id); listed != nil {
			*listed = e
		} else {
			keys = append(keys, e)
		}
	}
	return keys
}

// windowWithSimilarOutput reaches back from the window, up to ten seconds, for as long as the node sent about as much as it does now.
func windowWithSimilarOutput(h history, window snapshot.Window, netOut float64) windowBuckets {
	longer := h.last(max(window.Length(), 10*time.Second))
	for i := len(h.last(window.Length())); i < len(longer); i++ {
		if u := &longer[i].usage; u.NetOut < netOut*u.Seconds/3 {
			return longer[:i]
		}
	}
	return longer
}
