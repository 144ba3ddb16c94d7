package capture

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/testkit/testinput"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model/snapshot"
)

// The test stands in for Run, so that it decides when the capture falls behind.
func TestCaptureThatFallsBehindSamplesWholeConnectionsAndScales(t *testing.T) {
	testserver.NeedCapture(t)
	const connections, gets = 200, 20
	s := start(t)
	other := start(t)
	servers := &Servers{Local: true}
	aggregator := testinput.NewAggregator(snapshot.Capture)
	servers.Set(t.Context(), map[string]Server{s.Addr: {Addr: s.Addr}})
	l, err := Open("lo", Options{Servers: servers}, aggregator.Aggregator)
	if err != nil {
		t.Fatal(err)
	}
	defer l.socket.close()
	rdb := redis.NewClient(&redis.Options{Addr: s.Addr, PoolSize: connections, ReadBufferSize: 4096, WriteBufferSize: 4096})
	defer rdb.Close()
	var conns []*redis.Conn
	for range connections {
		conn := rdb.Conn()
		defer func() { _ = conn.Close() }()
		conns = append(conns, conn)
		conn.Select(t.Context(), 2)
	}
	catchUp := func() {
		sent := time.Now().UnixNano()
		testserver.Eventually(t, "the capture has caught up", func() bool {
			for _, conn := range conns {
				conn.Ping(t.Context())
			}
			for l.socket.read(l.count) {
			}
			return l.flows.now > sent
		})
	}
	load := func(key string) (packets int64) {
		before := l.flows.packets
		for _, conn := range conns {
			for range gets {
				conn.Get(t.Context(), key)
			}
			for l.socket.read(l.count) {
			}
		}
		other.Admin.Get(t.Context(), key)
		catchUp()
		return l.flows.packets - before
	}
	catchUp()
	all := load("exact")

	// More than the ring holds, and nothing is read meanwhile.
	for range 3 * blocks * blockBytes >> 20 {
		conns[0].Set(t.Context(), "flood", make([]byte, 1<<20), 0)
	}
	dropped := l.socket.dropped()
	catchUp()
	l.adjustSampling(dropped, clock.Tick, clock.Tick)
	if l.filter.halvings != 1 {
		t.Fatalf("after dropping %.2f it follows %+v", dropped, l.filter)
	}
	if some := load("sampled"); some > all*3/4 {
		t.Errorf("the kernel handed over %d packets, and %d before", some, all)
	}
	l.adjustSampling(0, 0, time.Minute)
	load("again")

	snap, seen := aggregator.Whole(), 0
	for _, r := range snap.Keys {
		count, want := float64(r.Count), float64(connections*gets)
		switch {
		case r.Text == "flood":
			continue
		case r.DB != 2 || r.Text != "sampled" && count != want:
			t.Errorf("%s in db %d has %v", r.Text, r.DB, count)
		case math.Abs(count/want-1) > 0.35 || math.Mod(count, 2*gets) != 0 || r.Text == "sampled" && !(r.Margin() > 0.02):
			t.Errorf("%s has %v, give or take %.2f", r.Text, count, r.Margin())
		}
		seen++
	}
	if text := snap.Input.Text(); seen != 3 || !strings.Contains(text, "lost; scaled up from") {
		t.Errorf("there are %d keys, and %s", seen, text)
	}
}
