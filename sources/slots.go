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

// slotReader turns a node's cumulative counters for each slot into rates. It
// follows the leading slots, and where nothing else sees keys sweeps them all:
// the server's own ranking is by totals, which a new hot slot takes long to top.
type slotReader struct {
	link          *link.Link
	model         *model.Model
	follow, sweep link.Pace
	last          map[int]slotCounters
	uses          map[int]model.SlotLoad
	next          int
}

type slotCounters struct {
	time          time.Time
	micros, bytes int64
}

func hasSlotStats(server *info.Info) bool {
	return server.Mode == info.Cluster && (server.Valkey && server.Version.AtLeast(8, 0) || server.Version.AtLeast(8, 2))
}

func slotStatsCmd(ctx context.Context, first, last int) *redis.Cmd {
	return redis.NewCmd(ctx, "CLUSTER", "SLOT-STATS", "SLOTSRANGE", first, last)
}

func (r *slotReader) read(ctx context.Context, server *info.Info, blind bool) {
	if !hasSlotStats(server) {
		return
	}
	if r.last == nil {
		r.last, r.uses = map[int]slotCounters{}, map[int]model.SlotLoad{}
	}
	budget, asked := r.link.Budget, false
	ask := func(cmds ...*redis.Cmd) {
		questions := make([]link.Question, len(cmds))
		for i, cmd := range cmds {
			questions[i] = link.Question{Feature: slotStatsFeature, Cmd: cmd, Answer: r.take}
		}
		r.link.Ask(ctx, questions)
		asked = true
	}
	if r.follow.Due(budget) {
		var cmds []*redis.Cmd
		slots := r.model.LeadingSlots(r.link.Addr, slotsFollowed)
		for _, use := range r.busiest(slotsFollowed - len(slots)) {
			slots = append(slots, use.Slot)
		}
		for _, number := range slices.Compact(slices.Sorted(slices.Values(slots))) {
			cmds = append(cmds, slotStatsCmd(ctx, number, number))
		}
		r.follow.Run(budget, followShare, time.Second-clock.Tick/2, func() { ask(cmds...) })
	}
	if blind && r.sweep.Due(budget) {
		r.sweep.Run(budget, sweepShare, 0, func() {
			// A range that the node does not serve costs next to nothing, so the next one follows at once.
			for tries, served := 0, false; !served && tries < slot.Count/slotsPerSweep; tries++ {
				cmd := slotStatsCmd(ctx, r.next, r.next+slotsPerSweep-1)
				ask(cmd)
				r.next, served = (r.next+slotsPerSweep)%slot.Count, cmd.Val() == nil || len(link.List(cmd.Val())) > 0
			}
		})
	}
	if asked {
		r.model.SetSlotLoads(r.link.Addr, r.busiest(2*slotsFollowed))
	}
}

// busiest forgets the rest, and those that have not been read for a while.
func (r *slotReader) busiest(count int) []model.SlotLoad {
	const kept, lapses = 64, 20 * time.Second
	maps.DeleteFunc(r.uses, func(_ int, use model.SlotLoad) bool { return time.Since(use.Time) > lapses })
	uses := slices.SortedFunc(maps.Values(r.uses), func(a, b model.SlotLoad) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for _, use := range uses[min(len(uses), kept):] {
		delete(r.uses, use.Slot)
	}
	return uses[:min(len(uses), count)]
}

func (r *slotReader) take(cmd *redis.Cmd) {
	const shortest, longest = clock.Tick, 30 * time.Second
	now := time.Now()
	for number, fields := range slotFields(cmd) {
		if !slotStatsOn(fields) {
			r.follow.Rest(time.Minute)
			r.sweep.Rest(time.Minute)
			return
		}
		before := r.last[number]
		next, elapsed := slotCounters{now, fields.Int("cpu-usec"), fields.Int("network-bytes-in") + fields.Int("network-bytes-out")}, now.Sub(before.time)
		if elapsed < shortest {
			continue
		}
		r.last[number] = next
		if seconds := elapsed.Seconds(); elapsed < longest && next.bytes >= before.bytes && next.micros >= before.micros {
			r.uses[number] = model.SlotLoad{
				Slot: number, Time: now, Keys: float64(fields.Int("key-count")),
				CPU: float64(next.micros-before.micros) / 1e6 / seconds, Bytes: float64(next.bytes-before.bytes) / seconds,
			}
		}
	}
}

func slotStatsOn(fields link.Fields) bool { return fields.Has("network-bytes-in") }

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
