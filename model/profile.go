package model

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/axiomhq/hyperloglog"
)

const (
	// followedKeys is how many of a node's rows get a profile.
	followedKeys = 48
	// maxProfiles leaves room for keys that dropped out and may come back.
	maxProfiles = 2 * followedKeys
)

// profile is what costs too much to know about every key: who calls it, and
// what a probe found.
type profile struct {
	key       Key
	truncated bool
	lastLed   time.Time
	facts     Facts

	// callers is as a sample shows them. The tap names apps, and their instances as senders.
	callers, apps, senders shares
	// Sketches cannot forget, so connections too are counted in two generations.
	connections, earlierConnections *hyperloglog.Sketch
	distinct                        Figure
	began, summarised               time.Time
}

type profiles map[uint64]*profile

// follow returns the profile of a row, which is nil if it ranks too low to get one.
func (n *node) follow(id uint64, row *Row, rank int, now time.Time, window Window) *profile {
	p := n.profiles[id]
	if rank >= followedKeys {
		return p
	}
	if p == nil {
		unknown := Unknown()
		p = &profile{
			key: row.Key, truncated: row.Truncated, began: now, distinct: unknown,
			facts: Facts{Memory: unknown, Length: unknown, TTL: unknown},
		}
		n.profiles[id] = p
	}
	p.lastLed = now
	if now.Sub(p.began) > max(window.length(), 5*time.Second) {
		p.age()
		p.began = now
	}
	n.leaders = append(n.leaders, p)
	return p
}

// trim drops the profiles of the keys that have gone longest without leading.
func (ps profiles) trim() {
	if len(ps) <= maxProfiles {
		return
	}
	ids := slices.SortedFunc(maps.Keys(ps), func(a, b uint64) int { return ps[b].lastLed.Compare(ps[a].lastLed) })
	for _, id := range ids[maxProfiles:] {
		delete(ps, id)
	}
}

func (p *profile) age() {
	if p.connections != nil {
		p.earlierConnections, p.connections = p.connections, nil
	}
	p.callers.age()
	p.apps.age()
	p.senders.age()
}

func (p *profile) count(access *Access, weight float64, seed maphash.Seed) {
	if p.connections == nil {
		p.connections = newSketch()
	}
	p.connections.InsertHash(maphash.Bytes(seed, access.Client))
	p.callers.count(maphash.Bytes(seed, access.Caller), weight, func() string { return string(access.Caller) })
}

// describe fills in the row's clients and facts, which without a profile stay unknown.
func (p *profile) describe(row *Row, now time.Time) {
	if p == nil {
		return
	}
	// An estimate is slow to make, and changes slowly.
	if (p.callers.current != nil || p.senders.current != nil) && now.Sub(p.summarised) >= time.Second {
		p.summarise()
		p.summarised = now
	}
	row.Callers, row.DistinctClients = append(row.Callers, p.callers.parts...), p.distinct
	row.Apps, row.Senders = append(row.Apps, p.apps.parts...), append(row.Senders, p.senders.parts...)

	f := p.facts
	row.Type, row.Size, row.Memory, row.Length, row.TTLMs = f.Type, f.Memory, f.Memory, f.Length, f.TTL
	if f.Type == "string" {
		row.Size = f.Length.Or(f.Memory)
	}
	if f.TTL >= 0 {
		row.TTLMs = max(f.TTL-millis(now.Sub(f.Time)), 0)
	}
}

func (p *profile) summarise() {
	p.callers.summarise()
	p.apps.summarise()
	p.senders.summarise()
	if p.connections != nil {
		all := p.connections.Clone()
		if p.earlierConnections != nil {
			mergeSketch(all, p.earlierConnections)
		}
		p.distinct = Figure(all.Estimate())
	}
}

func (n *node) keysToProbe(now time.Time, limit int) (keys []Key) {
	const topRanks = 3
	for rank, p := range n.leaders {
		fresh := 5 * time.Second
		if rank < topRanks {
			fresh = time.Second
		}
		stillLeads := now.Sub(p.lastLed) < 2*time.Second
		if stillLeads && !p.truncated && now.Sub(p.facts.Time) >= fresh && len(keys) < limit {
			keys = append(keys, p.key)
		}
	}
	return keys
}
