package hotkeys

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

// readValkey takes the rates of the last window that the server finished. It
// tracks by itself once it is switched on, so there is nothing to start.
func (c *Collector) readValkey(ctx context.Context, entries []any) {
	section := redis.NewStringCmd(ctx, "INFO", "hotkeys")
	if c.link.Do(ctx, section) != nil || section.Err() != nil {
		return
	}
	window := parseWindow(section.Val())
	if len(entries) == 0 && window.ms == 0 {
		c.status = Status{Trouble: "its HOTKEYS is switched off; CONFIG SET hotkeys-top-k 16 switches it on"}
		return
	}
	c.status = Status{}
	c.tell(window.collection(entries, c.load.OpsPerSec))
}

// window is the evidence behind Valkey's list.
type window struct{ samples, ms float64 }

func parseWindow(section string) (w window) {
	for line := range strings.Lines(section) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		number, _ := strconv.ParseFloat(value, 64)
		switch name {
		case "hotkeys_last_window_samples":
			w.samples = number
		case "hotkeys_last_window_duration_ms":
			w.ms = number
		}
	}
	return w
}

func (w window) collection(entries []any, nodeOps float64) model.HotkeysReport {
	// A shorter list than this is taken to have had room for every key.
	const shortestFull = 4
	c := model.HotkeysReport{Counts: true}
	for _, entry := range entries {
		if f := link.Fields(link.List(entry)); f.Has("key") {
			c.Keys = append(c.Keys, model.HotkeysEntry{Key: f.Text("key"), DB: int(f.Int("db")), Ops: float64(f.Int("qps"))})
		}
	}
	// A key that joins a full Space-Saving list inherits the lightest one's count.
	var inherited float64
	if len(c.Keys) >= shortestFull {
		inherited = slices.MinFunc(c.Keys, func(a, b model.HotkeysEntry) int { return cmp.Compare(a.Ops, b.Ops) }).Ops
	}
	for i := range c.Keys {
		k := &c.Keys[i]
		sightings := max(w.samples*min(k.Ops/max(nodeOps, 1), 1), 1)
		k.OpsError = inherited + 2*k.Ops/math.Sqrt(sightings)
	}
	return c
}
