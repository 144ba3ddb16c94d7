package sample

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	// Sampling holds off while one burst might stall the server for as long as
	// the budget allows in this time: 100 ms by default.
	stallHorizon = 10 * time.Second
	// A request that costs this much to mirror cuts sampling to a quarter for a minute.
	largeLineCost = 20 * time.Millisecond
	waryFor       = time.Minute
	waryAttention = 0.25

	defaultBacklogLimit = 32 << 20
	// tightHeadroom is where a long burst's backlog could evict a key.
	tightHeadroom = 2 << 20
	tightBurst    = 2 * time.Millisecond
)

// requestSizes guesses the largest request from what INFO shows.
type requestSizes struct {
	// received is the input between each of the last few polls.
	received [12]float64
	next     int
}

// observe returns the most bytes that the shortest burst might mirror.
func (r *requestSizes) observe(load Load) float64 {
	r.received[r.next%len(r.received)] = load.InputSincePoll
	r.next++
	// A query buffer can stay large long after its request, so it counts only
	// if as many bytes came in lately.
	largest := min(float64(load.Server.LargestInput), slices.Max(r.received[:]))
	mean := load.InputPerSec / max(load.CommandsPerSec, 1)
	return max(largest, min(mean, load.InputSincePoll), load.InputPerSec*shortestBurst.Seconds())
}

// checkRequests holds sampling off, or slows it, while requests are large.
func (s *Sampler) checkRequests(load Load, now time.Time) (hold string) {
	size := s.sizes.observe(load)
	stall := time.Duration(size) * pricesOf(load.Server).escapedByte
	if stall >= 2*largeLineCost {
		s.beWary(now.Add(stallHorizon))
	}
	if needed := stall.Seconds() / stallHorizon.Seconds(); needed > s.link.Budget.Limit() {
		return fmt.Sprintf("mirroring %s of requests could stall it for %s, which --budget does not allow",
			units.Bytes(size), units.Duration(stall))
	}
	return ""
}

func (s *Sampler) beWary(until time.Time) {
	if until.After(s.waryUntil) {
		s.waryUntil = until
	}
}

// unsafe says why a burst could do harm if keyheat froze in the middle of it.
func (s *Sampler) unsafe() string {
	headroom, limited := s.load.Server.Headroom()
	const mend = "or use --unguarded"
	switch {
	case s.guards == nil || s.guards.timed || s.options.Unguarded:
		return ""
	case !s.guards.subscribed && s.load.Server.IsReplica:
		return "nothing would bound a burst if keyheat froze; grant +subscribe &keyheat:* as well as +monitor, " + mend
	case !s.guards.subscribed:
		return "nothing would end a burst if keyheat froze; grant +wait as well as +monitor, " + mend
	case s.backlogLimit == 0:
		return "nothing would bound a burst if keyheat froze; set client-output-buffer-limit for pubsub, " + mend
	case limited && headroom < s.backlogLimit+s.backlogLimit/4:
		return "it lacks the memory for a burst that it cannot end; grant +wait, " + mend
	}
	return ""
}

// ConfigFeature is needed where the node cannot end a burst by itself.
var ConfigFeature = link.Feature{Command: "CONFIG GET", Effect: "the buffer limit behind a burst is taken to be the default", ACL: "+config|get"}

// askBacklogLimit returns the backlog at which the node drops a subscriber, or
// 0 if it never does.
func (s *Sampler) askBacklogLimit(ctx context.Context) int64 {
	const setting = "client-output-buffer-limit"
	reply := redis.NewMapStringStringCmd(ctx, "CONFIG", "GET", setting)
	if !s.link.Allowed(ConfigFeature) || s.link.Do(ctx, reply) != nil || !s.link.Note(ConfigFeature, reply.Err()) {
		return defaultBacklogLimit
	}
	_, limits, _ := strings.Cut(reply.Val()[setting], "pubsub ")
	hard, _, _ := strings.Cut(limits, " ")
	limit, err := strconv.ParseInt(hard, 10, 64)
	if err != nil {
		return defaultBacklogLimit
	}
	return limit
}
