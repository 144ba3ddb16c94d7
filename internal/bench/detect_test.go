package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

const million = 1_000_000

// BenchmarkDetection has a cold key jump to 20% of 100,000 ops/s, among a
// million keys under a Zipf load.
func BenchmarkDetection(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		s := start(b, binary, "maxmemory 2gb", "maxmemory-policy allkeys-lfu")
		s.fill(b, million)
		var jumped atomic.Int64 // the key's id, or 0
		background := newZipf(1, million)
		(&load{clients: 8, rate: 100_000, pipeline: 25, next: func(out []byte) []byte {
			id := int(jumped.Load())
			if id == 0 || rand.Float64() >= 0.2 {
				id = background.draw()
			}
			return appendCommand(out, "GET", keyName(id))
		}}).start(b, s.Addr)

		id := million
		builds := compareBuilds(*runs, func(k *build) {
			id--
			// Each run starts its own keyheat, so that only one build loads the server at a time.
			keyheat := k.follow(b, s.Addr, "--top", "200")
			defer keyheat.Stop()
			keyheat.Until("the start is over", func(s *snapshot.Snapshot) bool { return s.Settled })
			// The jump comes after the extra sampling of the first three seconds, and anywhere between two polls.
			time.Sleep(3*time.Second + rand.N(clock.Tick))
			jumped.Store(int64(id))
			began := time.Now()
			keyheat.Until("it is first and hot", func(s *snapshot.Snapshot) bool {
				return len(s.Keys) > 0 && s.Keys[0].Text == keyName(id) && s.Keys[0].Hot
			})
			k.record("flagged", time.Since(began).Seconds())

			time.Sleep(time.Second + rand.N(clock.Tick))
			jumped.Store(0)
			began = time.Now()
			keyheat.Until("it is not hot", func(s *snapshot.Snapshot) bool {
				row := testtool.Row(s, keyName(id))
				return row == nil || !row.Hot
			})
			k.record("unflagged", time.Since(began).Seconds())
		})
		builds.report(b, "flagged", median, "flagged-s")
		builds.report(b, "flagged", slices.Max, "flagged-worst-s")
		builds.report(b, "unflagged", slices.Max, "unflagged-worst-s")

		const peerID = million / 2
		jumped.Store(peerID)
		began := time.Now()
		ranking := s.cliHotkeys(b)
		report(b, time.Since(began).Seconds(), "cli-hotkeys-s")
		rank := slices.Index(ranking, keyName(peerID))
		report(b, float64(rank+1), fmt.Sprintf("cli-hotkeys-rank-of-%d", len(ranking)))
	})
}
