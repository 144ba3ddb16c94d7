package sources

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/slot"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	slotsFollowed, followShare = 6, 0.04
	// A sweep takes the budget that no other source can use.
	slotsPerSweep, sweepShare = 1024, 0.6
)

var slotStatsFeature = link.Feature{Command: "CLUSTER SLOT-STATS", Effect: "slots' CPU and bytes are unknown", ACL: "+cluster|slot-stats"}

// slotStatsReader turns a node's cumulative counters for each slot into rates. It
// follows the busiest slots, and where nothing else sees keys it sweeps them all:
// the server's own ranking is by totals, which a new hot slot takes long to top.
type slotStatsReader struct {
	link          *link.Link
	model         *model.Model
	follow, sweep link.Throttle
	counters      map[int]slotCounters
	loads         map[int]model.SlotLoad
	// nextSlot is where the sweep goes on.
	nextSlot int
}

type slotCounters struct {
	time          time.Time
	micros, bytes int64
}

func hasSlotStats(server *info.Info) bool {
	return server.Mode == info.Cluster && (server.Valkey && server.Version.AtLeast(8, 0) || server.Version.AtLeast(8, 2))
}

// read takes whether no source sees the node's keys.
func (r *slotStatsReader) read(ctx context.Context, server *info.Info, blind bool) {
	if !hasSlotStats(server) {
		return
	}
	if r.counters == nil {
		r.counters = map[int]slotCounters{}
		r.loads = map[int]model.SlotLoad{}
	}
	budget, now := r.link.Budget, time.Now()
	following, sweeping := r.follow.Due(budget, now), blind && r.sweep.Due(budget, now)
	if following {
		r.follow.Run(budget, now, followShare, time.Second-clock.Tick/2, func() { r.readBusiest(ctx) })
	}
	if sweeping {
		r.sweep.Run(budget, now, sweepShare, 0, func() { r.sweepOneRange(ctx) })
	}
	if following || sweeping {
		r.model.SetSlotLoads(r.link.Addr, r.busiest(2*slotsFollowed))
	}
}

func (r *slotStatsReader) request(ctx context.Context, first, last int) link.Request {
	return link.Request{
		Feature: slotStatsFeature,
		Cmd:     redis.NewCmd(ctx, "CLUSTER", "SLOT-STATS", "SLOTSRANGE", first, last),
		OnReply: r.record,
	}
}

func (r *slotStatsReader) readBusiest(ctx context.Context) {
	slots := r.model.BusiestSlots(r.link.Addr, slotsFollowed)
	for _, load := range r.busiest(slotsFollowed - len(slots)) {
		slots = append(slots, load.Slot)
	}
	slices.Sort(slots)
	var requests []link.Request
	for _, number := range slices.Compact(slots) {
		requests = append(requests, r.request(ctx, number, number))
	}
	r.link.Pipeline(ctx, requests)
}

// sweepOneRange reads the next range that the node serves. Any other range costs next to nothing.
func (r *slotStatsReader) sweepOneRange(ctx context.Context) {
	for range slot.Count / slotsPerSweep {
		request := r.request(ctx, r.nextSlot, r.nextSlot+slotsPerSweep-1)
		r.link.Pipeline(ctx, []link.Request{request})
		r.nextSlot = (r.nextSlot + slotsPerSweep) % slot.Count
		if reply := request.Cmd.Val(); reply == nil || len(link.List(reply)) > 0 {
			return
		}
	}
}

// busiest returns the slots that move most bytes. It forgets the least busy, and any that has not been read for a while.
func (r *slotStatsReader) busiest(count int) []model.SlotLoad {
	const kept, lifetime = 64, 20 * time.Second
	maps.DeleteFunc(r.loads, func(_ int, load model.SlotLoad) bool { return time.Since(load.Time) > lifetime })
	loads := slices.SortedFunc(maps.Values(r.loads), func(a, b model.SlotLoad) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for _, load := range loads[min(len(loads), kept):] {
		delete(r.loads, load.Slot)
	}
	return loads[:min(len(loads), count)]
}

func (r *slotStatsReader) record(cmd *redis.Cmd) {
	// Two readings give a rate only if they are between these times apart.
	const shortest, longest = clock.Tick, 30 * time.Second
	now := time.Now()
	for number, fields := range slotFields(cmd) {
		if !slotStatsEnabled(fields) {
			r.follow.Postpone(now.Add(time.Minute))
			r.sweep.Postpone(now.Add(time.Minute))
			return
		}
		before := r.counters[number]
		elapsed := now.Sub(before.time)
		if elapsed < shortest {
			continue
		}
		after := slotCounters{now, fields.Int("cpu-usec"), fields.Int("network-bytes-in") + fields.Int("network-bytes-out")}
		r.counters[number] = after
		if elapsed < longest && after.bytes >= before.bytes && after.micros >= before.micros {
			r.loads[number] = model.SlotLoad{
				Slot: number, Time: now, Keys: float64(fields.Int("key-count")),
				CPU:   float64(after.micros-before.micros) / 1e6 / elapsed.Seconds(),
				Bytes: float64(after.bytes-before.bytes) / elapsed.Seconds(),
			}
		}
	}
}

func slotStatsEnabled(fields link.Fields) bool { return fields.Has("network-bytes-in") }

// slotFields reads a reply of [slot, fields] pairs.
func slotFields(cmd *redis.Cmd) map[int]link.Fields {
	slots := map[int]link.Fields{}
	for _, entry := range link.List(cmd.Val()) {
		if pair := link.List(entry); len(pair) == 2 {
			if number, ok := pair[0].(int64); ok && number >= 0 && number < slot.Count {
				slots[int(number)] = link.List(pair[1])
			}
		}
	}
	return slots
}
