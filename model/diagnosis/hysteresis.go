package diagnosis

import (
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

// A raised flag stays up until its figure has been under ClearBelow of the threshold for ClearAfter.
const (
	ClearBelow = 0.75
	ClearAfter = 2 * time.Second
)

// Flags is what a diagnosis remembers for the next snapshot of the same window.
// It is never changed once made. The zero value has no flag raised.
type Flags struct {
	// lastMet holds, for each raised flag, when its condition was last met.
	lastMet map[flag]time.Time
	// firstMet holds, for each condition that is being timed, since when it has been met.
	firstMet map[flag]time.Time
}

// flag is a condition of a node, or of a key or a slot on it.
type flag struct {
	condition string
	node      string
	// name is a key's or a slot's, and is empty for a condition of the whole node.
	name string
	db   int
}

const (
	hotKeyCondition    = "hot key"
	hotSlotCondition   = "hot slot"
	unsettledCondition = "unsettled"
)

func keyFlag(condition string, key snapshot.Key) flag {
	return flag{condition: condition, node: key.Node, name: string(key.Raw), db: key.DB}
}

// IsHot reports whether the key's flag is still up.
func (f Flags) IsHot(key snapshot.Key, now time.Time) bool {
	return f.isUp(keyFlag(hotKeyCondition, key), now)
}

// HasHeat reports whether a key or a slot on the node was flagged as hot.
func (f Flags) HasHeat(addr string) bool {
	for raised := range f.lastMet {
		if raised.node == addr && (raised.condition == hotKeyCondition || raised.condition == hotSlotCondition) {
			return true
		}
	}
	return false
}

// IsUnsettled reports whether a larger sample of the node could change its verdict.
func (f Flags) IsUnsettled(addr string) bool {
	_, unsettled := f.firstMet[flag{condition: unsettledCondition, node: addr}]
	return unsettled
}

func (f Flags) isUp(which flag, now time.Time) bool {
	last, raised := f.lastMet[which]
	return raised && now.Sub(last) < ClearAfter
}

// hysteresis makes the next flags from the previous ones. A flag that nobody
// asks about is forgotten. So a key that has left the leaderboard must prove
// itself anew, and one stray sighting cannot bring its finding back.
type hysteresis struct {
	previous, next Flags
	now            time.Time
}

func newHysteresis(previous Flags, now time.Time) hysteresis {
	return hysteresis{previous: previous, next: Flags{lastMet: map[flag]time.Time{}, firstMet: map[flag]time.Time{}}, now: now}
}

// hold reports whether the flag is up. raise puts it up, and stay keeps it up.
func (h hysteresis) hold(which flag, raise, stay bool) bool {
	wasUp := h.previous.isUp(which, h.now)
	switch {
	case raise || wasUp && stay:
		h.next.lastMet[which] = h.now
	case wasUp:
		h.next.lastMet[which] = h.previous.lastMet[which]
	}
	return raise || wasUp
}

// exceeds reports whether a figure of a node that answers has reached its threshold, and not yet fallen well below it.
func (h hysteresis) exceeds(n *snapshot.Node, condition string, value, threshold snapshot.Number) bool {
	return h.hold(flag{condition: condition, node: n.Addr}, value >= threshold, value >= threshold*ClearBelow) && n.Up
}

// noteUnsettled records that a larger sample of the node could change its verdict.
func (h hysteresis) noteUnsettled(addr string) {
	h.metFor(flag{condition: unsettledCondition, node: addr})
}

// metFor notes that a condition is met, and returns how long it has been without a break.
func (h hysteresis) metFor(which flag) time.Duration {
	since, known := h.previous.firstMet[which]
	if !known {
		since = h.now
	}
	h.next.firstMet[which] = since
	return h.now.Sub(since)
}
