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
	"github.com/keyheat/keyheat/sources/nodesource"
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
		c.status = switchedOff("its HOTKEYS is switched off; CONFIG SET hotkeys-top-k 16 switches it on")
		return
	}
	c.status = nodesource.Working
	c.publish(window.ranking(entries, c.scheduler.load.OpsPerSec))
}

// window is how much Valkey sampled for its list.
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

func (w window) ranking(entries []any, nodeOps float64) model.Ranking {
	// A shorter list than this is taken to have had room for every key.
	const shortestFull = 4
	r := model.Ranking{HasOps: true}
	for _, entry := range entries {
		if f := link.Fields(link.List(entry)); f.Has("key") {
			r.Keys = append(r.Keys, model.RankedKey{Key: f.Text("key"), DB: int(f.Int("db")), Ops: float64(f.Int("qps"))})
		}
	}
	// A key that joins a full Space-Saving list inherits the lightest one's count.
	var inherited float64
	if len(r.Keys) >= shortestFull {
		inherited = slices.MinFunc(r.Keys, func(a, b model.RankedKey) int { return cmp.Compare(a.Ops, b.Ops) }).Ops
	}
	for i := range r.Keys {
		k := &r.Keys[i]
		sightings := max(w.samples*min(k.Ops/max(nodeOps, 1), 1), 1)
		k.OpsError = inherited + 2*k.Ops/math.Sqrt(sightings)
	}
	return r
}
