package model

import (
	"hash/maphash"
	"maps"
	"strconv"
	"time"

	"github.com/keyheat/keyheat/internal/base/pattern"
	"github.com/keyheat/keyheat/model/snapshot"
)

// groupIndex is what all nodes' groups share: the patterns that have been learnt, and how many keys each group has.
type groupIndex struct {
	seed     maphash.Seed
	hasSlots bool
	patterns *pattern.Finder
	// keys counts the distinct keys of each pattern, and of each slot that has a hash tag.
	keys            [bySlot + 1]map[string]*groupKeys
	generationBegan time.Time
}

type groupKeys struct {
	distinct distinctCounter
	// count was estimated at the time counted, which is zero unless the live window has listed the group lately.
	count   snapshot.Number
	counted time.Time
}

func newGroupIndex(seed maphash.Seed) *groupIndex {
	return &groupIndex{seed: seed, patterns: pattern.New(), keys: [...]map[string]*groupKeys{{}, {}}}
}

func (x *groupIndex) addKey(by grouping, group string, id uint64) {
	const maxSketches = 256
	groups := x.keys[by]
	keys := groups[group]
	if keys == nil {
		if len(groups) >= maxSketches {
			maps.DeleteFunc(groups, func(_ string, other *groupKeys) bool { return other.counted.IsZero() })
		}
		if len(groups) >= maxSketches {
			return
		}
		keys = &groupKeys{}
		groups[group] = keys
	}
	keys.distinct.add(id)
}

// addListedKeys learns from the keys of a node where no source sees every key.
func (x *groupIndex) addListedKeys(keys []estimate) {
	for i := range keys {
		e := &keys[i]
		x.addKey(byPattern, string(x.patterns.Learn(string(e.Raw))), e.id)
		if e.Slot != nil {
			x.addKey(bySlot, strconv.Itoa(*e.Slot), e.id)
		}
	}
}

// distinctKeys returns the stored estimate, or a new one if that is a second old. It stores nothing.
func (x *groupIndex) distinctKeys(by grouping, group string, now time.Time) snapshot.Number {
	keys := x.keys[by][group]
	switch {
	case keys == nil:
		return snapshot.Unknown()
	case now.Sub(keys.counted) < time.Second:
		return keys.count
	}
	return keys.distinct.estimate()
}

// storeEstimates keeps those that the live window's groups have just been given.
func (x *groupIndex) storeEstimates(by grouping, groups []group, now time.Time) {
	for i := range groups {
		if keys := x.keys[by][groups[i].rawName]; keys != nil && groups[i].DistinctKeys.Known() && now.Sub(keys.counted) >= time.Second {
			keys.count = groups[i].DistinctKeys
			keys.counted = now
		}
	}
}

// forgetOldKeys starts a new generation every 30 seconds, so the counts cover up to a minute.
func (x *groupIndex) forgetOldKeys(now time.Time) {
	if now.Sub(x.generationBegan) < 30*time.Second {
		return
	}
	x.generationBegan = now
	for _, groups := range x.keys {
		maps.DeleteFunc(groups, func(_ string, keys *groupKeys) bool {
			keys.distinct.startGeneration()
			keys.counted = time.Time{}
			return keys.distinct.previous == nil
		})
	}
}
