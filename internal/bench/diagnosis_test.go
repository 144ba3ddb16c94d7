package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/redis/localserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

// watchDemo starts the demo and watches it without the tap, so that keyheat has only the traffic to go by.
func watchDemo(b *testing.B, binary string) (*testtool.Demo, *testtool.Process) {
	demo := testtool.StartDemo(b, localserver.BinaryVariable+"="+binary)
	return demo, testtool.Follow(b, demo.Addr)
}

// BenchmarkScenarios times how long each of the demo's scenarios takes to yield its finding, from its start,
// which is a second before its peak. It also counts wrong findings in the first six seconds.
func BenchmarkScenarios(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		demo, keyheat := watchDemo(b, binary)
		took, wrong := map[string][]float64{}, 0
		for range *runs {
			for _, sc := range testtool.Scenarios() {
				demo.Play("calm")
				keyheat.Until("it is calm", func(s *snapshot.Snapshot) bool { return s.Settled && len(s.Findings) == 0 })
				demo.Play(sc.Name)
				began, found := time.Now(), false
				keyheat.Until(sc.Name+" has run", func(s *snapshot.Snapshot) bool {
					if !found && s.Has(sc.Finding) {
						found = true
						took[sc.Name] = append(took[sc.Name], time.Since(began).Seconds())
					}
					for _, f := range sc.Wrong(s) {
						wrong++
						b.Logf("%s: %s: %s", sc.Name, f.Kind, f.Text)
					}
					return found && time.Since(began) > 6*time.Second
				})
			}
		}
		for name, times := range took {
			report(b, slices.Max(times), name+"-worst-s")
		}
		report(b, float64(wrong), "wrong-findings")
	})
}

// BenchmarkCalm counts the findings in ten minutes of the demo's calm scenario.
func BenchmarkCalm(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		_, keyheat := watchDemo(b, binary)
		var snapshots, findings, cost float64
		for began := time.Now(); time.Since(began) < 10*time.Minute; snapshots++ {
			s := keyheat.Next()
			for _, f := range s.Findings {
				findings++
				b.Logf("after %.0f s: %s: %s", time.Since(began).Seconds(), f.Kind, f.Text)
			}
			if time.Since(began) > time.Minute {
				cost = max(cost, float64(s.Cost))
			}
		}
		report(b, snapshots, "snapshots")
		report(b, findings, "findings")
		report(b, 100*cost, "%core-charged-worst")
	})
}

// BenchmarkBigKey has a key of 1 MB read 100 times a second, among 50,000 small ops/s.
func BenchmarkBigKey(b *testing.B) {
	onEachServer(b, func(b *testing.B, binary string) {
		for _, pipeline := range []int{25, 1} {
			b.Run(fmt.Sprint("pipelines-of-", pipeline), func(b *testing.B) {
				s := start(b, binary)
				s.fill(b, 100_000)
				s.Do("SETRANGE blob %d v", million-1)
				(&load{clients: 40, rate: 50_000, pipeline: pipeline, next: func(out []byte) []byte {
					return appendCommand(out, "GET", keyName(rand.IntN(100_000)))
				}}).start(b, s.Addr)
				(&load{clients: 2, rate: 100, pipeline: 1, next: func(out []byte) []byte {
					return appendCommand(out, "GET", "blob")
				}}).start(b, s.Addr)
				var took, rates, nodeOps []float64
				for range *runs {
					began, keyheat := time.Now(), testtool.Follow(b, s.Addr, "--sort", "bytes")
					found := keyheat.Until("it leads, big and hot", func(s *snapshot.Snapshot) bool {
						return s.Has(snapshot.BigAndHot) && s.Keys[0].Text == "blob"
					})
					took = append(took, time.Since(began).Seconds())
					rates = append(rates, float64(found.Keys[0].Ops))
					nodeOps = append(nodeOps, float64(found.Nodes[0].Ops))
					keyheat.Stop()
				}
				report(b, median(took), "median-s")
				report(b, slices.Max(took), "worst-s")
				report(b, median(rates), "its-ops/s")
				report(b, median(nodeOps), "node-ops/s")
			})
		}
	})
}
