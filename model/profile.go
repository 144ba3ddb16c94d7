package model

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/axiomhq/hyperloglog"

	"github.com/keyheat/keyheat/internal/escape"
	"github.com/keyheat/keyheat/model/topk"
)

const (
	// followedKeys is how many of a node's rows get a profile.
	followedKeys = 48
	// maxProfiles leaves room for keys that dropped out and may come back.
	maxProfiles = 2 * followedKeys
	callersKept = 64
	callersTold = 5
)

// profile is what costs too much to know about every key: who calls it, and
// what a probe found.
type profile struct {
	key       Key
	truncated bool
	lastLed   time.Time
	facts     Facts

	// Sketches cannot forget, so clients are counted in two generations.
	current, previous *generation
	began             time.Time

	callers    []Part
	distinct   Figure
	summarised time.Time
}

type generation struct {
	weight  float64
	callers *topk.Summary[string]
	clients *hyperloglog.Sketch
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
	if p.current != nil && now.Sub(p.began) > max(window.length(), 5*time.Second) {
		p.previous, p.current, p.began = p.current, nil, now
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

func (p *profile) count(access *Access, weight float64, seed maphash.Seed) {
	if p.current == nil {
		p.current = &generation{callers: topk.New[string](callersKept), clients: newSketch()}
	}
	g := p.current
	g.weight += weight
	g.clients.InsertHash(maphash.Bytes(seed, access.Client))
	if entry, fresh := g.callers.Add(maphash.Bytes(seed, access.Caller), weight); fresh {
		entry.Value = string(access.Caller)
	}
}

// describe fills in the row's clients and facts, which without a profile stay unknown.
func (p *profile) describe(row *Row, now time.Time) {
	if p == nil {
		return
	}
	// An estimate is slow to make, and changes slowly.
	if p.current != nil && now.Sub(p.summarised) >= time.Second {
		p.summarise()
		p.summarised = now
	}
	row.Callers, row.DistinctClients = append(row.Callers, p.callers...), p.distinct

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
	clients, weights, total := newSketch(), map[string]float64{}, 0.0
	for _, g := range []*generation{p.current, p.previous} {
		if g == nil {
			continue
		}
		total += g.weight
		mergeSketch(clients, g.clients)
		for entry := range g.callers.All() {
			weights[entry.Value] += entry.Weight
		}
	}
	p.distinct, p.callers = Figure(clients.Estimate()), p.callers[:0]
	for caller, weight := range weights {
		p.callers = append(p.callers, Part{escape.Text(caller), ratio(weight, total)})
	}
	sortParts(p.callers)
	p.callers = p.callers[:min(len(p.callers), callersTold)]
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
