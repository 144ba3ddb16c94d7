package client

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/keyheat/keyheat/internal/base/topk"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const (
	keysPerLine     = 500
	rulesPerLine    = 50
	problemsPerLine = 3
)

func encodeLine(line *tapline.Line) []byte {
	line.V = tapline.Version
	text, _ := json.Marshal(line) // a Line has nothing that JSON cannot hold
	return append(text, '\n')
}

func (h *Heat) statusLine() *tapline.Line {
	line := &tapline.Line{App: h.options.App, Instance: h.options.Instance, Rules: h.book.followed(), Problems: h.problems.list()}
	line.Rules, line.Problems = line.Rules[:min(len(line.Rules), rulesPerLine)], line.Problems[:min(len(line.Problems), problemsPerLine)]
	_, line.Ring = h.servers.(*ring)
	for _, kind := range h.options.Accept {
		if h.servers != nil && h.router.carries(rule.Kind(kind)) {
			line.Accepts = append(line.Accepts, rule.Kind(kind))
		}
	}
	return line
}

// countsLine lists as many of the busiest keys as fit.
func (h *Heat) countsLine(c *counts, length time.Duration, maxBytes int) []byte {
	line := h.statusLine()
	line.Ms = float64(min(max(length.Round(time.Millisecond).Milliseconds(), 1), tapline.MaxMs))
	line.Ops, line.Dropped = c.total(), c.dropped

	keys := slices.SortedFunc(c.keys.All(), func(a, b *topk.Entry[keyCounts]) int { return cmp.Compare(b.Weight, a.Weight) })
	keys = slices.DeleteFunc(keys, func(k *topk.Entry[keyCounts]) bool {
		return h.prefix.Owns(k.Value.key) || len(k.Value.key) > maxBytes/4
	})
	for listed := min(len(keys), keysPerLine); ; {
		c.list(line, keys[:listed])
		text := encodeLine(line)
		if len(text) <= maxBytes || listed == 0 {
			return text
		}
		listed = listed * maxBytes / len(text) * 9 / 10
	}
}

// list puts the keys in the line, with the servers that they are on.
func (c *counts) list(line *tapline.Line, keys []*topk.Entry[keyCounts]) {
	line.Keys, line.Nodes = line.Keys[:0], line.Nodes[:0]
	// The application's client and the package's own may lead to one server.
	positions := map[string]int{}
	for _, entry := range keys {
		k := &entry.Value
		at, listed := positions[k.meter.addr]
		if !listed {
			at, line.Nodes = len(line.Nodes), append(line.Nodes, tapline.Node{Addr: k.meter.addr, RunID: *k.meter.runID.Load()})
			positions[k.meter.addr] = at
		}
		count := tapline.Count{Key: &k.key, DB: k.db, Node: at, Command: k.command, Figures: k.Figures}
		if !utf8.ValidString(k.key) {
			count.Key, count.KeyBase64 = nil, []byte(k.key)
		}
		line.Keys = append(line.Keys, count)
	}
	for m, ops := range c.ops {
		if at, listed := positions[m.addr]; listed {
			line.Nodes[at].Ops += ops
		}
	}
}

func (c *counts) total() (ops int64) {
	for _, count := range c.ops {
		ops += count
	}
	return ops
}

func (c *counts) meters() []*meter {
	meters := map[*meter]bool{}
	for entry := range c.keys.All() {
		meters[entry.Value.meter] = true
	}
	return slices.Collect(maps.Keys(meters))
}
