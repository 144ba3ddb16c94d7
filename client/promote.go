package client

import (
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

const (
	promotedStale = time.Second
	promotedFor   = 10 * time.Second
	maxPromoted   = 256
	// readsPerWrite keeps locks and counters out of the cache.
	readsPerWrite = 20
)

// promoter finds the process's own hot keys.
type promoter struct {
	heat   *Heat
	counts *counts
	since  instant
}

func newPromoter(h *Heat) promoter { return promoter{h, newCounts(), now()} }

func (p *promoter) observe(latest *counts) {
	h := p.heat
	if h.options.PromoteAbove == 0 {
		return
	}
	p.counts.add(latest)
	length := now() - p.since
	if length < time.Second-reportEvery/2 {
		return
	}
	for entry := range p.counts.keys.All() {
		k := &entry.Value
		reads := k.Reads + k.Local
		hot := float64(reads) > h.options.PromoteAbove*length.Seconds() && reads >= readsPerWrite*k.Writes
		if hot && !h.options.protects(k.key) && !h.prefix.Owns(k.key) && !strings.Contains(k.key, rule.CopyMark) {
			h.book.promote(k.key)
		}
	}
	p.counts.reset()
	p.since = now()
}
