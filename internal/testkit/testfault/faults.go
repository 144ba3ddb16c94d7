package testfault

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Fault is a failure or a change that happens to the hot key's node.
type Fault struct {
	Name          string
	NewDeployment func(testing.TB) *Deployment
	// Begin causes the fault. shown reports whether a snapshot shows it.
	// end removes the fault, and returns once the servers are healthy.
	Begin func(*Deployment) (shown func(*snapshot.Snapshot) bool, end func())
}

type shown = func(*snapshot.Snapshot) bool

// Faults lists them all. Those that use the same kind of deployment may follow each other on one.
var Faults = []Fault{
	{"killed", NewCluster, kill}, {"paused", NewCluster, pause}, {"loading", NewCluster, loadSlowly}, {"cut-off", NewCluster, cutOff},
	{"cluster-failover", NewCluster, failOver}, {"resharding", NewCluster, reshard}, {"out-of-memory", NewCluster, exhaustMemory},
	{"latency", NewCluster, delay}, {"password-rotated", NewCluster, rotate}, {"sentinel-failover", newSentinel, failOverBySentinel},
}

// unavailable expects the node in the given state, with its figures unknown and not zero.
func unavailable(server *testserver.Server, state snapshot.State) shown {
	return func(s *snapshot.Snapshot) bool {
		n := s.Node(server.Addr)
		return n != nil && n.State == state && !n.Up && !n.Ops.Known() && !n.Heat.Known() && s.Has(snapshot.Blind)
	}
}

func (d *Deployment) awaitServing() {
	testserver.Eventually(d.t, "it serves", func() bool { return d.hot.Admin.Set(d.t.Context(), Key, "value", 0).Err() == nil })
}

func kill(d *Deployment) (shown, func()) {
	d.hot.Stop()
	return unavailable(d.hot, snapshot.Down), func() {
		d.hot.Restart()
		d.awaitServing()
	}
}

func pause(d *Deployment) (shown, func()) {
	_ = d.hot.Process.Signal(syscall.SIGSTOP)
	return unavailable(d.hot, snapshot.Stalled), func() { _ = d.hot.Process.Signal(syscall.SIGCONT) }
}

func loadSlowly(d *Deployment) (shown, func()) {
	d.hot.Admin.Eval(d.t.Context(), "for id = 1, 5000 do redis.call('SET', '{' .. KEYS[1] .. '}' .. id, id, 'EX', 300) end", []string{Key})
	d.hot.Do("SAVE")
	d.hot.Stop()
	loaded := make(chan error, 1)
	go func() {
		loaded <- d.hot.Run(d.t.Context(), "--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024")
	}()
	d.t.Cleanup(func() { <-loaded })
	return unavailable(d.hot, snapshot.Loading), func() {
		testserver.Eventually(d.t, "it loads at full speed", func() bool {
			return d.hot.Admin.ConfigSet(d.t.Context(), "key-load-delay", "0").Err() == nil
		})
		if err := <-loaded; err != nil {
			d.t.Error(err)
		}
		close(loaded)
		d.awaitServing()
	}
}

func cutOff(d *Deployment) (shown, func()) {
	d.relays[d.hot].cut.Store(true)
	return unavailable(d.hot, snapshot.Stalled), func() { d.relays[d.hot].cut.Store(false) }
}

func delay(d *Deployment) (shown, func()) {
	d.relays[d.hot].delay.Store(int64(100 * time.Millisecond))
	return func(snap *snapshot.Snapshot) bool {
		n := snap.Node(d.hot.Addr)
		return n.State == snapshot.Slow && n.LatencyMs >= 200 && hotOn(snap, d.hot) != nil
	}, func() { d.relays[d.hot].delay.Store(0) }
}

// promoted moves the load to the replica, which has taken its dead primary's place.
func (d *Deployment) promoted() (shown, func()) {
	dead := d.hot
	d.hot, d.replica = d.replica, dead
	d.drive(d.hot)
	return func(snap *snapshot.Snapshot) bool {
			return unavailable(dead, snapshot.Down)(snap) && hotOn(snap, d.hot) != nil && snap.Node(d.hot.Addr).Role == snapshot.Primary
		}, func() {
			dead.Restart()
			testserver.Eventually(d.t, "it follows the new primary", func() bool {
				return strings.Contains(dead.Admin.Info(d.t.Context()).Val(), "master_link_status:up")
			})
		}
}

func failOver(d *Deployment) (shown, func()) {
	testserver.Eventually(d.t, "the replica is in sync", func() bool { return d.replica.Info().LinkUp })
	d.hot.Stop()
	d.replica.Do("CLUSTER FAILOVER TAKEOVER")
	return d.promoted()
}

func failOverBySentinel(d *Deployment) (shown, func()) {
	d.hot.Stop()
	testserver.Eventually(d.t, "the Sentinel has promoted the replica", func() bool {
		// A Sentinel drops the clients of a server whose role it changes.
		return strings.Contains(d.replica.Admin.Info(d.t.Context()).Val(), "role:master")
	})
	return d.promoted()
}

// reshard moves the key's slot away under its load, and at the end back.
func reshard(d *Deployment) (shown, func()) {
	d.moveSlot(d.hot, d.other)
	return func(snap *snapshot.Snapshot) bool {
		return hotOn(snap, d.other) != nil && hotOn(snap, d.hot) == nil && !snap.Has(snapshot.Blind)
	}, func() { d.moveSlot(d.other, d.hot) }
}

func (d *Deployment) moveSlot(from, to *testserver.Server) {
	slot, id := from.Do("CLUSTER KEYSLOT %s", Key), to.Do("CLUSTER MYID")
	to.Do("CLUSTER SETSLOT %s IMPORTING %s", slot, from.Do("CLUSTER MYID"))
	from.Do("CLUSTER SETSLOT %s MIGRATING %s", slot, id)
	if keys := strings.Trim(from.Do("CLUSTER GETKEYSINSLOT %s 10000", slot), "[]"); keys != "" {
		args := []any{"MIGRATE", "127.0.0.1", to.Port, "", 0, 5000, "REPLACE", "KEYS"}
		for key := range strings.FieldsSeq(keys) {
			args = append(args, key)
		}
		if err := from.Admin.Do(context.Background(), args...).Err(); err != nil {
			d.t.Fatal(err)
		}
	}
	to.Do("CLUSTER SETSLOT %s NODE %s", slot, id)
	from.Do("CLUSTER SETSLOT %s NODE %s", slot, id)
	d.drive(to)
}

func exhaustMemory(d *Deployment) (shown, func()) {
	d.hot.Do("CONFIG SET maxmemory 1")
	return func(snap *snapshot.Snapshot) bool {
		n := snap.Node(d.hot.Addr)
		refusesWrites := slices.ContainsFunc(n.Errors, func(e snapshot.Rate) bool { return e.Name == "OOM" })
		return n.MaxMemory == 1 && refusesWrites && hotOn(snap, d.hot) != nil
	}, func() { d.hot.Do("CONFIG SET maxmemory 0") }
}

// rotate changes the password on the servers. The fault ends when keyheat's password file has the new one.
func rotate(d *Deployment) (shown, func()) {
	d.rotations++
	for _, server := range d.Servers {
		server.Do("ACL SETUSER watcher resetpass >%s", d.password())
		// It must outlast a later restart.
		server.Do("CONFIG REWRITE")
	}
	d.other.Do("CLIENT KILL USER watcher")
	return func(snap *snapshot.Snapshot) bool {
		// A connection that has logged in stays so, but each burst logs in again.
		return unavailable(d.other, snapshot.Rejected)(snap) && strings.Contains(snap.Node(d.other.Addr).Problem, "password") &&
			(strings.Contains(snap.Node(d.hot.Addr).Blind, "password") || !slices.Contains(snap.Node(d.hot.Addr).Sources, snapshot.Sample))
	}, d.writePassword
}
