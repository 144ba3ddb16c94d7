package model

import (
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/topk"
	"github.com/keyheat/keyheat/model/snapshot"
)

// recentWeight is a total that forgets: it holds the current generation and the previous one.
type recentWeight struct{ current, previous float64 }

func (w *recentWeight) total() float64   { return w.current + w.previous }
func (w *recentWeight) startGeneration() { *w = recentWeight{previous: w.current} }

// nameCounter counts a key's traffic by a name, such as its caller's. It forgets as a recentWeight does.
type nameCounter struct {
	current, previous *topk.Summary[string]
	// latest is the entry in current that was added to last. A run of commands has one caller.
	latest *topk.Entry[string]
	weight recentWeight
}

func (c *nameCounter) add(id uint64, name string, weight float64) {
	const namesKept = 64
	c.weight.current += weight
	if c.latest != nil && c.latest.ID == id {
		c.latest.Weight += weight
		return
	}
	if c.current == nil {
		c.current = topk.New[string](namesKept)
	}
	entry, fresh := c.current.Add(id, weight)
	if fresh {
		entry.Value = name
	}
	c.latest = entry
}

func (c *nameCounter) startGeneration() {
	c.previous = c.current
	c.current = nil
	c.latest = nil
	c.weight.startGeneration()
}

// top returns the largest shares, or fallback if nothing has been counted lately.
func (c *nameCounter) top(fallback []snapshot.NamedShare) []snapshot.NamedShare {
	const listed = 5
	total := c.weight.total()
	if total == 0 {
		return fallback
	}
	byName := map[string]float64{}
	for _, generation := range []*topk.Summary[string]{c.current, c.previous} {
		if generation == nil {
			continue
		}
		for entry := range generation.All() {
			byName[entry.Value] += entry.Weight
		}
	}
	shares := make([]snapshot.NamedShare, 0, len(byName))
	for name, weight := range byName {
		shares = append(shares, snapshot.NamedShare{Name: escape.Text(name), Share: snapshot.Ratio(weight, total)})
	}
	sortShares(shares)
	count := min(len(shares), listed)
	return shares[:count:count]
}
