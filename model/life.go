package model

import "time"

const (
	// expiresSoon is the TTL from which a hot key's expiry is warned of.
	expiresSoon = 30 * time.Second
	// renewalShows is how long an expiry must stand still before it is believed.
	renewalShows = 2500 * time.Millisecond
)

// life is what successive probes have shown of a key's comings and goings.
type life struct {
	// still is how long its expiry has been seen not to move.
	still time.Duration
	// renewedAt is the least TTL at which it was seen to be renewed, or 0.
	renewedAt time.Duration
	// lapsed is set once it was seen to run out.
	lapsed bool
	// justGone is set if only the latest probe missed it, as between an expiry and a refill.
	justGone bool
}

func (f KeyInfo) expiry() (at time.Time, expires bool) {
	return f.Time.Add(f.TTL.duration()), f.TTL >= 0
}

func (l *life) observe(before, now KeyInfo) {
	// A probe's time is that of its request, which may have waited.
	const slack = 300 * time.Millisecond
	l.justGone = now.Type == "none" && before.Type != "none" && before.Type != ""
	old, expired := before.expiry()
	next, expires := now.expiry()
	switch {
	case !expired:
		l.still = 0
	case !now.Time.Before(old):
		// A renewal in its last moments looks the same as a refill.
		l.still, l.lapsed = 0, l.lapsed || l.renewedAt == 0 && old.Sub(before.Time) < now.TTL.duration()/2 || now.Type == "none"
	case expires && next.Sub(old) > slack:
		if left := old.Sub(now.Time); l.renewedAt == 0 || left < l.renewedAt {
			l.renewedAt = left
		}
		l.still, l.lapsed = 0, false
	default:
		l.still += now.Time.Sub(before.Time)
	}
}

// runsOut reports whether a key with this TTL is about to expire, with nobody renewing it.
func (l life) runsOut(ttlMs Number) bool {
	ttl := ttlMs.duration()
	switch {
	case !(ttlMs >= 0) || ttl > expiresSoon:
		return false
	case l.renewedAt > 0:
		return l.still > 0 && ttl < l.renewedAt/2
	}
	return l.lapsed || l.still > 0 && l.still >= min(renewalShows, ttl)
}
