package bench

import (
	"strconv"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// BenchmarkEviction counts the keys that five seconds of watching evict from a full cache of 100,000, which has 100 kB of room.
// The server has not been watched before, and its traffic evicts nothing by itself.
func BenchmarkEviction(b *testing.B) {
	script := "for i = 1, 1000 do redis.call('GET', KEYS[1]) end return 1 --" + strings.Repeat("x", 20_000)
	reads, scripts := testserver.Cmd("GET", "key:1"), testserver.Cmd("EVAL", script, 1, "key:2")
	onEachServer(b, func(b *testing.B, binary string) {
		for _, c := range []struct {
			name       string
			scriptRate float64
		}{{"reads", 0}, {"scripts", 20}} {
			b.Run(c.name, func(b *testing.B) {
				measured := compareBuilds(*runs, func(keyheat *build) {
					s := start(b, binary, "maxmemory-policy allkeys-lru")
					defer s.Stop()
					s.Admin.Eval(b.Context(), "for id = 1, 100000 do redis.call('SET', 'key:' .. id, string.rep('v', 100)) end return 1", nil)
					for _, load := range []*testserver.Load{s.Drive(3000, reads), s.Drive(c.scriptRate, scripts)} {
						defer load.Stop()
					}
					leaveRoom(b, s, 100_000)
					if out, err := keyheat.command(b, "report", s.Addr, "--duration", "5s").CombinedOutput(); err != nil {
						b.Fatalf("%v: %s", err, out)
					}
					left, _ := strconv.Atoi(s.Do("DBSIZE"))
					keyheat.record("evicted", float64(100_000-left))
				})
				measured.report(b, "evicted", median, "keys-evicted")
			})
		}
	})
}

// leaveRoom sets maxmemory to so many bytes over what the server uses once its load has settled.
func leaveRoom(b *testing.B, s server, room int64) {
	// A command's first use takes memory, so these must not be new later.
	s.Do("DBSIZE")
	s.Do("CONFIG SET maxmemory 0")
	began := s.Info().Calls["get"]
	testserver.Eventually(b, "the load has run for a while", func() bool { return s.Info().Calls["get"] > began+3000 })
	s.Do("CONFIG SET maxmemory %d", s.Info().Memory+room)
}
