package client

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// ledger holds when each value of a counter was acknowledged.
type ledger struct {
	mu    sync.Mutex
	times []time.Time
	// values[i] is the greatest acknowledged by times[i].
	values []int64
}

func (l *ledger) record(value int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times, l.values = append(l.times, time.Now()), append(l.values, max(value, l.values[len(l.values)-1]))
}

func (l *ledger) by(when time.Time) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := len(l.times) - 1
	for l.times[at].After(when) {
		at--
	}
	return l.values[at]
}

// The keys' own node stays well, so plain go-redis would give no error at all.
func TestPromisesHoldWhileEverythingElseIsKilled(t *testing.T) {
	const stale = 300 * time.Millisecond
	servers := testserver.StartCluster(t, 3, 1, "cluster-require-full-coverage no", "cluster-node-timeout 60000")
	home, others, admin := servers[0], servers[1:], plainCluster(t, servers)
	var tapConn atomic.Pointer[net.Conn]
	tap := testserver.Listen(t, func(conn net.Conn) { tapConn.Store(&conn); _, _ = io.Copy(io.Discard, conn) })

	var apps []*app
	for range 3 {
		apps = append(apps, attach(t, plainCluster(t, servers), Options{Tap: "tcp://" + tap}))
	}
	copies := testrule.New(rule.Copies, "{b}copied", stale)
	copies.Copies = [][]byte{[]byte("{c}" + rule.CopyMark), []byte("{a}" + rule.CopyMark)}
	rules := []rule.Rule{testrule.New(rule.Cache, "{b}cached", stale), copies, testrule.New(rule.ReplicaReads, "{b}replicated", stale)}

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var (
		ledgers     []*ledger
		reads, olds atomic.Int64
	)
	for seed, r := range rules {
		key, l := string(r.Key), &ledger{times: make([]time.Time, 1), values: make([]int64, 1)}
		ledgers = append(ledgers, l)
		home.Do("SET %s 0", key)
		obey(t, admin, r, apps...)
		// The first app writes, and so does a client without the library.
		for _, writer := range []redis.Cmdable{apps[0], plainCluster(t, servers)} {
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			running.Go(func() {
				for engine.Sleep(ctx, time.Duration(random.IntN(200))*time.Millisecond) {
					value, err := writer.Incr(t.Context(), key).Result()
					l.record(value)
					if own, _ := writer.Get(t.Context(), key).Int64(); err != nil || own < value {
						t.Errorf("%s: a writer read %d after its own %d: %v", key, own, value, err)
					}
				}
			})
		}
		for i, a := range apps {
			running.Go(func() {
				for engine.Sleep(ctx, time.Millisecond) {
					began, pipe := time.Now(), a.Pipeline()
					var cmd *redis.StringCmd
					if i%2 == 0 {
						cmd = a.Get(t.Context(), key)
					} else {
						cmd = pipe.GetRange(t.Context(), key, 0, -1)
						_, _ = pipe.Exec(t.Context())
					}
					value, err := cmd.Int64()
					if least := l.by(began.Add(-stale)); err != nil || value < least {
						t.Errorf("%s: read %d, %v when %d was older than the bound", key, value, err, least)
						return
					}
					if reads.Add(1); value < l.by(began) {
						olds.Add(1)
					}
				}
			})
		}
	}

	random, killedTrackers := rand.New(rand.NewPCG(7, 0)), 0
	for round := range 24 {
		victim := others[random.IntN(len(others))]
		switch round % 6 {
		case 0:
			for _, s := range servers {
				s.Admin.Do(ctx, "CLIENT", "KILL", "TYPE", "pubsub")
			}
		case 5:
			killedTrackers += killTrackingConnections(home)
		case 1:
			if conn := tapConn.Load(); conn != nil {
				_ = (*conn).Close()
			}
			others[0].Admin.FlushAll(ctx)
			others[1].Admin.FlushAll(ctx)
		case 2:
			_ = victim.Process.Signal(syscall.SIGSTOP)
			engine.Sleep(ctx, 2*stale)
			_ = victim.Process.Signal(syscall.SIGCONT)
		case 3:
			others[2].Admin.Do(ctx, "CLIENT", "PAUSE", strconv.FormatInt(2*stale.Milliseconds(), 10), "WRITE")
		case 4:
			victim.Stop()
			engine.Sleep(ctx, stale)
			victim.Restart()
		}
		engine.Sleep(ctx, stale)
	}
	stop()
	running.Wait()
	for i, r := range rules {
		if got, want := home.Do("GET %s", r.Key), len(ledgers[i].values)-1; got != strconv.Itoa(want) {
			t.Errorf("%s is %s after %d acknowledged increments", r.Key, got, want)
		}
	}
	t.Logf("%d reads, of which %d were old but within the bound", reads.Load(), olds.Load())
	if olds.Load() == 0 || killedTrackers == 0 {
		t.Errorf("no rule did anything, or none of the %d tracking connections was killed", killedTrackers)
	}
}
