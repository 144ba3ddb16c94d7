package hotkeys

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

// A server has one collection, which has no owner, and START discards the results
// of the last. So keyheat removes its own at once, and any that it finds are
// somebody else's, unless they have this ratio and are no longer than its DURATION.
const (
	ownRatio    = 3
	ownDuration = time.Second
)

// A collection takes about 19 kB of the server's memory for each key that it lists.
const (
	usualCount, tightCount = 32, 10
	// With less room than this under maxmemory, the usual one could evict keys.
	tightHeadroom = 4 << 20
	// With less than this, the small one could too.
	noHeadroom = 512 << 10
)

// running is keyheat's own collection.
type running struct {
	asked, began time.Time
	// startMs outlasts the round, since a stall can leave the collection behind, at any length.
	startMs int64
	// spent is the budget's total from before.
	spent time.Duration
}

// report is Redis's reply to HOTKEYS GET. Its counts are cumulative.
type report struct {
	active         bool
	ratio, startMs int64
	length         time.Duration
	// These are of every command with a key. inspected is the part that the lists cover.
	micros, bytes, inspected int64
	byMicros, byBytes        map[string]int64
	// whole is set if it has the bytes of all slots.
	whole bool
}

func isRedisReport(entry any) bool { return link.Fields(link.List(entry)).Has("tracking-active") }

// parseReport returns nil if the server has none.
func parseReport(entries []any) *report {
	if len(entries) == 0 {
		return nil
	}
	f := link.Fields(link.List(entries[0]))
	return &report{
		active: f.Int("tracking-active") == 1, ratio: max(f.Int("sample-ratio"), 1), startMs: f.Int("collection-start-time-unix-ms"),
		length: time.Duration(f.Int("collection-duration-ms")) * time.Millisecond,
		micros: f.Int("all-commands-all-slots-us"), bytes: f.Int("net-bytes-all-commands-all-slots"), inspected: f.Int("total-net-bytes"),
		byMicros: f.Counts("by-cpu-time-us"), byBytes: f.Counts("by-net-bytes"),
		whole: f.Has("total-net-bytes") && !f.Has("all-commands-selected-slots-us"),
	}
}

// isKeyheats allows for the server noticing the DURATION's end a little late.
func (r *report) isKeyheats() bool { return r.ratio == ownRatio && r.length <= ownDuration*3/2 }

func (c *Collector) owns(r *report) bool {
	return r != nil && r.ratio == ownRatio && r.startMs == c.own.startMs
}

func (c *Collector) beginRedis(ctx context.Context, found *report) (started bool) {
	before := c.foreign
	c.foreign = nil
	switch disposable := found == nil || found.isKeyheats() || c.owns(found); {
	case disposable && (found == nil || !found.active):
		return c.start(ctx)
	case disposable:
		// It ends in a moment.
		c.own.asked, c.status = time.Time{}, Status{}
	case !found.active:
		c.status = Status{Trouble: "HOTKEYS holds someone else's results, which keyheat leaves alone; HOTKEYS RESET frees it"}
	case !found.whole:
		c.status = Status{Trouble: "someone else's HOTKEYS collection is running, which keyheat leaves alone"}
	default:
		c.status, c.foreign = Status{Trouble: "someone else's HOTKEYS collection is running, whose list may lack a key that is newly hot", Partial: true}, found
		if before != nil && before.startMs == found.startMs && found.length > before.length {
			c.tell(c.places.locate(ctx, c.load.Server, found.since(before).collection()))
		}
	}
	return false
}

// count is how many keys to list, or 0 if the memory cannot be spared. A full
// cache that nothing else can see into is worth the little that it then evicts.
func (c *Collector) count() int {
	server := c.load.Server
	switch headroom, limited := server.Headroom(); {
	case !limited || headroom >= tightHeadroom:
		return usualCount
	case !c.alone || headroom < noHeadroom && !strings.HasPrefix(server.EvictionPolicy, "allkeys"):
		return 0
	}
	return tightCount
}

func (c *Collector) start(ctx context.Context) bool {
	count := c.count()
	if count == 0 {
		c.status = Status{Trouble: "it is too near its maxmemory to spare the memory for a HOTKEYS collection"}
		return false
	}
	start := redis.NewStatusCmd(ctx, "HOTKEYS", "START", "METRICS", 2, "CPU", "NET", "COUNT", count, "DURATION", int(ownDuration.Seconds()), "SAMPLE", ownRatio)
	get := redis.NewCmd(ctx, "HOTKEYS", "GET")
	c.own.began = time.Now()
	if c.link.Do(ctx, start, get) != nil {
		return false
	}
	// Somebody else may have been just ahead.
	if err := start.Err(); err != nil && strings.Contains(err.Error(), "already in progress") || !c.link.Note(feature, err) {
		return false
	}
	c.link.Budget.Charge(startPrice+getPrice, time.Now())
	own := parseReport(link.List(get.Val()))
	if own == nil {
		return false
	}
	c.own.startMs, c.status = own.startMs, Status{}
	return true
}

// End reads the collection that Begin started, and removes it if it is still there.
func (c *Collector) End(ctx context.Context) {
	defer c.rest()
	entries, _ := c.get(ctx)
	found := parseReport(entries)
	ours := c.owns(found)
	ran := ownDuration
	// Once it may have ended by itself, a STOP could meet the next person's.
	if ours && time.Since(c.own.began) < ownDuration*3/4 {
		stop, reset := redis.NewCmd(ctx, "HOTKEYS", "STOP"), redis.NewCmd(ctx, "HOTKEYS", "RESET")
		if c.link.Do(ctx, stop, reset) == nil && !target.Forbidden(stop.Err()) {
			ran = min(time.Since(c.own.began), ownDuration)
		}
	} else if ours && !found.active {
		_ = c.link.Do(ctx, redis.NewCmd(ctx, "HOTKEYS", "RESET")) // else the next round replaces it
	}
	c.link.Budget.Charge(time.Duration(c.perSecond()*float64(ran)), time.Now())
	if ours && found.length > 0 {
		c.tell(c.places.locate(ctx, c.load.Server, found.collection()))
	}
}

// since leaves out the keys that are new to a list, whose earlier counts are not known.
func (r *report) since(before *report) *report {
	growth := func(now, then map[string]int64) map[string]int64 {
		grown := map[string]int64{}
		for key, count := range now {
			if old, listed := then[key]; count > old && listed {
				grown[key] = count - old
			}
		}
		return grown
	}
	return &report{
		ratio: r.ratio, length: r.length - before.length,
		micros: r.micros - before.micros, bytes: r.bytes - before.bytes, inspected: r.inspected - before.inspected,
		byMicros: growth(r.byMicros, before.byMicros), byBytes: growth(r.byBytes, before.byBytes),
	}
}

// collection scales the lists up to all commands. Redis 8.8 leaves them as sampled, and later versions do not.
func (r *report) collection() model.HotkeysReport {
	seconds, ratio := r.length.Seconds(), float64(r.ratio)
	c := model.HotkeysReport{Bytes: float64(r.bytes) / seconds, CPU: float64(r.micros) / 1e6 / seconds, Inspected: min(float64(r.inspected), float64(r.bytes)/ratio)}
	if float64(r.inspected) > float64(r.bytes)*(1+1/ratio)/2 {
		ratio = 1
	}
	var listed int64
	keys := map[string]bool{}
	for key, micros := range r.byMicros {
		listed, keys[key] = listed+micros, true
	}
	for key := range r.byBytes {
		keys[key] = true
	}
	perMicro := min(ratio, float64(r.micros)/float64(max(listed, 1))) / 1e6 / seconds
	for key := range keys {
		c.Keys = append(c.Keys, model.HotkeysEntry{
			Key: key, Bytes: c.Bytes * float64(r.byBytes[key]) / float64(max(r.inspected, 1)), CPU: perMicro * float64(r.byMicros[key]),
		})
	}
	return c
}
