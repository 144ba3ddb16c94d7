package model

import (
	"cmp"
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
	// lastLed is when it was last in a snapshot, and lastHeard among an input's leading keys.
	lastLed, lastHeard time.Time
	facts              KeyInfo
	life               life
	// urgent is set while a finding rests on its facts, or is about to.
	urgent bool
	// suspected is since when it has looked hot on too thin a sample.
	suspected time.Time

	// callers is as a sample shows them. The tap names apps, and their instances as senders.
	callers, scripts, apps, senders shares
	// typed is the traffic through the library's Counter or Stock. Once there is any, outsiders is the other callers.
	typed, pipelined weights
	outsiders        shares
	// Sketches cannot forget, so connections too are counted in two generations.
	connections, earlierConnections *hyperloglog.Sketch
	distinct                        Number
	followed, began, summarised     time.Time
	// generation is as long as the longest window that has shown the key lately.
	generation time.Duration
}

type profiles map[uint64]*profile

func newProfile(key Key, truncated bool) *profile {
	return &profile{key: key, truncated: truncated, distinct: Unknown(), facts: UnknownKeyInfo(time.Time{})}
}

func (p *profile) lastWanted() time.Time {
	if p.lastHeard.After(p.lastLed) {
		return p.lastHeard
	}
	return p.lastLed
}

// follow returns the profile of a row, which is nil if it ranks too low to get one.
func (n *node) follow(c *candidate, rank int, now time.Time, window Window) *profile {
	p := n.profiles[c.id]
	if rank >= followedKeys && !c.notable {
		return p
	}
	if p == nil {
		p = newProfile(c.Key, c.Truncated)
		n.profiles[c.id] = p
	}
	if p.followed.IsZero() {
		p.followed, p.began = now, now
	}
	p.lastLed, p.generation = now, max(p.generation, window.length(), 5*time.Second)
	if now.Sub(p.began) > p.generation {
		p.age()
		p.began, p.generation = now, 0
	}
	n.leaders = append(n.leaders, p)
	return p
}

func (p *profile) learn(facts KeyInfo) {
	p.life.observe(p.facts, facts)
	p.facts = facts
}

// awaitsFacts holds a flag back for the moment that a first probe takes, since
// what is wrong with a key depends on them.
func (p *profile) awaitsFacts(now time.Time) bool {
	return p != nil && !p.truncated && p.facts.Time.IsZero() && now.Sub(p.followed) < Tick+Tick/2
}

// justSuspected gives a key that is rising a second to prove hot, before its node is called blind.
func (p *profile) justSuspected(looksHot bool, now time.Time) bool {
	if !looksHot {
		p.suspected = time.Time{}
	} else if p.suspected.IsZero() {
		p.suspected = now
	}
	return looksHot && now.Sub(p.suspected) < time.Second
}

func (n *node) profileRoom() int {
	if n.reading.LowPriority {
		return 4 * crowdRows
	}
	return maxProfiles
}

// trimProfiles drops the profiles of the keys that have gone longest without leading.
func (n *node) trimProfiles() {
	ps, most := n.profiles, n.profileRoom()
	if len(ps) <= most {
		return
	}
	ids := slices.SortedFunc(maps.Keys(ps), func(a, b uint64) int {
		return cmp.Or(ps[b].lastWanted().Compare(ps[a].lastWanted()), cmp.Compare(ps[a].key.Raw, ps[b].key.Raw))
	})
	for _, id := range ids[most:] {
		delete(ps, id)
	}
}

func (p *profile) age() {
	if p.connections != nil {
		p.earlierConnections, p.connections = p.connections, nil
	}
	p.callers.age()
	p.scripts.age()
	p.typed.age()
	p.pipelined.age()
	p.outsiders.age()
	p.apps.age()
	p.senders.age()
}

func (p *profile) meet(connection uint64) {
	if p.connections == nil {
		p.connections = newSketch()
	}
	p.connections.InsertHash(connection)
}

func (p *profile) count(access *Access, callerID uint64, caller string, weight float64, seed maphash.Seed) {
	p.callers.count(callerID, caller, weight)
	if access.Pipelined {
		p.pipelined[0] += weight
	}
	if access.Typed {
		p.typed[0] += weight
	} else if p.typed.total() > 0 && !isProbe(access.Command) {
		p.outsiders.count(callerID, caller, weight)
	}
	if access.Script != "" {
		p.scripts.count(maphash.String(seed, access.Script), access.Script, weight)
	}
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
	row.Apps, row.Instances = append(row.Apps, p.apps.parts...), append(row.Instances, p.senders.parts...)

	row.Scripts, row.LFU, row.life = append(row.Scripts, p.scripts.parts...), p.facts.LFU, p.life

	row.PipelinedFraction = ratio(p.pipelined.total(), p.callers.total())
	if row.TypedFraction = min(ratio(p.typed.total(), p.callers.total()), 1); p.outsiders.total() > 0 {
		p.outsiders.summarise()
		row.UntypedCallers = slices.Clone(p.outsiders.parts)
	}

	f := p.facts
	row.Type, row.Size, row.Memory, row.Length, row.TTLMs = f.Type, f.size(), f.Memory, f.Length, f.TTL
	if f.TTL >= 0 {
		row.TTLMs = max(f.TTL-millis(now.Sub(f.Time)), 0)
	}
}

func (f KeyInfo) size() Number {
	if f.Type == "string" {
		return f.Length.Or(f.Memory)
	}
	return f.Memory
}

func (p *profile) summarise() {
	p.callers.summarise()
	p.scripts.summarise()
	p.apps.summarise()
	p.senders.summarise()
	if p.connections != nil {
		p.distinct = estimateUnion(p.connections, p.earlierConnections)
	}
}

func (n *node) keysToProbe(now time.Time, limit int, onlyUrgent bool) (keys []Key) {
	const topRanks, mostUrgent = 3, 4
	var others []Key
	for rank, p := range n.leaders {
		fresh := 5 * time.Second
		if rank < topRanks || p.urgent {
			fresh = time.Second - Tick/2
		}
		switch stillLeads := now.Sub(p.lastLed) < 2*time.Second; {
		case !stillLeads || p.truncated || now.Sub(p.facts.Time) < fresh:
		case p.urgent && len(keys) < mostUrgent:
			keys = append(keys, p.key)
		case !onlyUrgent:
			others = append(others, p.key)
		}
	}
	keys = append(keys, others...)
	return keys[:min(len(keys), limit)]
}

// isProbe is for what another keyheat sends, and for whatever else does not read a value.
func isProbe(command string) bool {
	return slices.Contains([]string{"TYPE", "PTTL", "TTL", "EXISTS", "STRLEN", "MEMORY USAGE", "OBJECT FREQ", "OBJECT ENCODING"}, command)
}
