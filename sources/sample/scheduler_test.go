package sample

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/nodesource"
)

// simulateHour drives a scheduler on a virtual clock, under a load that changes every few
// seconds. It returns when each burst began, and the most that any minute cost.
func simulateHour(seed uint64) (bursts []time.Time, costliestMinute time.Duration) {
	const pollCost, burstOverhead, bytesPerCommand = 300 * time.Microsecond, 100 * time.Microsecond, 40
	var (
		now       = time.Unix(0, 0)
		random    = rand.New(rand.NewPCG(seed, 0))
		budget    = link.NewBudget(0.01, now)
		scheduler = NewScheduler(budget, random)
		load      = nodesource.Load{Server: &info.Info{}, Priority: 1}
		spent     []time.Duration
	)
	for tick := range int(time.Hour / clock.Tick) {
		if tick%20 == 0 {
			load.OpsPerSec = 1000 + 200_000*random.Float64()
			load.CommandsPerSec = load.OpsPerSec
			load.InputPerSec = bytesPerCommand * load.OpsPerSec
		}
		budget.Charge(pollCost, now)
		scheduler.Observe(load, now)
		nextPoll := now.Add(clock.Tick)
		for plan, ok := scheduler.Next(now); ok && plan.Due.Before(nextPoll); plan, ok = scheduler.Next(now) {
			if plan.Due.After(now) {
				now = plan.Due
			}
			mirroring := seconds(pricesOf(load.Server).ofTraffic(load.CommandsPerSec, load.InputPerSec) * plan.Length.Seconds())
			budget.Charge(burstOverhead, now)
			scheduler.Record(plan, Outcome{Began: now, Ended: now, Mirroring: mirroring, Overhead: burstOverhead, SawKeys: true})
			bursts = append(bursts, now)
		}
		now = nextPoll
		spent = append(spent, budget.Spent())
		if minuteAgo := tick - int(time.Minute/clock.Tick); minuteAgo >= 0 {
			costliestMinute = max(costliestMinute, spent[tick]-spent[minuteAgo])
		}
	}
	return bursts, costliestMinute
}

func TestSimulatedHourKeepsToTheBudgetAndRepeatsWithItsSeed(t *testing.T) {
	bursts, costliestMinute := simulateHour(1)
	if costliestMinute > 600*time.Millisecond || costliestMinute < 450*time.Millisecond || len(bursts) < 3600 {
		t.Errorf("the costliest minute took %v, and there were %d bursts", costliestMinute, len(bursts))
	}
	if again, _ := simulateHour(1); !slices.Equal(bursts, again) {
		t.Error("the same seed gave other bursts")
	}
}
