package model

import (
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

// KeyInfo is what a probe found out about a key.
type KeyInfo struct {
	Time   time.Time
	Type   snapshot.OptionalString // "none" if the key does not exist
	Memory snapshot.Number
	Length snapshot.Number // bytes of a string, members of anything else
	TTL    snapshot.Number // milliseconds, or snapshot.NoExpiry
	LFU    snapshot.Number
}

// UnknownKeyInfo is a probe that has found out nothing yet.
func UnknownKeyInfo(at time.Time) KeyInfo {
	u := snapshot.Unknown()
	return KeyInfo{Time: at, Memory: u, Length: u, TTL: u, LFU: u}
}

// AddKeyInfo records a probe. A key that is not tracked yet is tracked from now on, for a second at least.
func (m *Model) AddKeyInfo(key snapshot.Key, info KeyInfo) {
	m.withNode(key.Node, func(n *node) {
		id := keyID(m.seed, string(key.Raw), key.DB)
		p := n.tracker.profiles[id]
		if p == nil {
			p = n.tracker.add(id, key, false)
			p.want(info.Time.Add(time.Second), 0)
		}
		p.ttl = nextTTLHistory(p.ttl, p.info, info)
		p.info = info
	})
}

func (i KeyInfo) size() snapshot.Number {
	if i.Type == "string" {
		return i.Length.Or(i.Memory)
	}
	return i.Memory
}

func (i KeyInfo) expiry() (at time.Time, expires bool) {
	return i.Time.Add(i.TTL.Duration()), i.TTL >= 0
}

// nextTTLHistory compares two successive probes of a key.
func nextTTLHistory(h snapshot.TTLHistory, before, now KeyInfo) snapshot.TTLHistory {
	// A probe's time is that of its request, which may have waited.
	const jitter = 300 * time.Millisecond
	h.JustMissing = now.Type == "none" && before.Type != "none" && before.Type != ""
	oldExpiry, hadExpiry := before.expiry()
	newExpiry, hasExpiry := now.expiry()
	switch {
	case !hadExpiry:
		h.Unchanged = 0
	case !now.Time.Before(oldExpiry):
		// A renewal in the key's last moments looks the same as a refill after it has expired.
		refilled := h.RenewedAt == 0 && oldExpiry.Sub(before.Time) < now.TTL.Duration()/2
		h.HasExpired = h.HasExpired || refilled || now.Type == "none"
		h.Unchanged = 0
	case hasExpiry && newExpiry.Sub(oldExpiry) > jitter:
		if left := oldExpiry.Sub(now.Time); h.RenewedAt == 0 || left < h.RenewedAt {
			h.RenewedAt = left
		}
		h.HasExpired = false
		h.Unchanged = 0
	default:
		h.Unchanged += now.Time.Sub(before.Time)
	}
	return h
}
