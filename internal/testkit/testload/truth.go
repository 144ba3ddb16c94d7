package testload

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/workload"
)

const (
	// leadingKeys is how many of the most popular keys of a Zipf stream are recorded.
	leadingKeys = 3
	bucket      = 5 * time.Millisecond
)

// Truth records when commands were really sent, for a workload's hot key and the leading keys of its Zipf streams.
type Truth struct {
	began time.Time

	mu sync.Mutex
	// counts has each key's commands in each bucket since began.
	counts map[string][]int
}

func newTruth(w workload.Workload) *Truth {
	t := &Truth{began: time.Now(), counts: map[string][]int{}}
	if w.Hot != "" {
		t.counts[w.Hot] = nil
	}
	for _, s := range w.Streams {
		if s.Keys.Zipf > 0 {
			for key := range leadingKeys {
				t.counts[s.Keys.NameOf(key)] = nil
			}
		}
	}
	return t
}

func (t *Truth) bucketAt(at time.Time) int { return max(0, int(at.Sub(t.began)/bucket)) }

func (t *Truth) add(key string, commands int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts, recorded := t.counts[key]
	if !recorded {
		return
	}
	now := t.bucketAt(time.Now())
	for len(counts) <= now {
		counts = append(counts, 0)
	}
	counts[now] += commands
	t.counts[key] = counts
}

// Keys returns the names of the keys that are recorded.
func (t *Truth) Keys() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.counts))
}

// Commands returns how many commands were sent for a key between two times. A script counts as the commands that it runs.
func (t *Truth) Commands(key string, from, until time.Time) (sum int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.counts[key]
	for i := t.bucketAt(from); i < min(t.bucketAt(until), len(counts)); i++ {
		sum += counts[i]
	}
	return sum
}

// Rate returns the least and the most commands a second that the server can have run on a key between two times.
// A command is recorded when it is sent, and runs up to latency later. The times are known to within a bucket.
func (t *Truth) Rate(key string, from, until time.Time, latency time.Duration) (least, most float64) {
	length := until.Sub(from)
	least = float64(t.Commands(key, from.Add(bucket), until.Add(-latency))) / (length + bucket).Seconds()
	most = float64(t.Commands(key, from.Add(-latency), until.Add(bucket))) / (length - bucket).Seconds()
	return least, most
}
