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

// Fault is something that befalls the key's node.
type Fault struct {
	Name          string
	NewDeployment func(testing.TB) *Deployment
	// Begin returns how to tell that it is shown, and how to end it. The end returns once the servers are well.
	Begin func(*Deployment) (shown func(*snapshot.Snapshot) bool, end func())
}

type shown = func(*snapshot.Snapshot) bool

// Faults may follow each other on one site.
var Faults = []Fault{
	{"killed", NewCluster, kill}, {"paused", NewCluster, pause}, {"loading", NewCluster, load}, {"cut-off", NewCluster, cutOff},
	{"cluster-failover", NewCluster, failOver}, {"resharding", NewCluster, reshard}, {"out-of-memory", NewCluster, exhaust},
	{"latency", NewCluster, delay}, {"password-rotated", NewCluster, rotate}, {"sentinel-failover", newSentinel, failOverBySentinel},
}

// troubled is a node whose figures must not pass for calm.
func troubled(server *testserver.Server, state snapshot.State) shown {
	return func(s *snapshot.Snapshot) bool {
		n := s.Node(server.Addr)
		return n != nil && n.State == state && !n.Up && !n.Ops.Known() && !n.Heat.Known() && s.Has(snapshot.Blind)
	}
}

func (s *Deployment) awaitServing() {
	testserver.Eventually(s.t, "it serves", func() bool { return s.hot.Admin.Set(s.t.Context(), Key, "value", 0).Err() == nil })
}

func kill(s *Deployment) (shown, func()) {
	s.hot.Stop()
	return troubled(s.hot, snapshot.Down), func() {
		s.hot.Restart()
		s.awaitServing()
	}
}

func pause(s *Deployment) (shown, func()) {
	_ = s.hot.Process.Signal(syscall.SIGSTOP)
	return troubled(s.hot, snapshot.Stalled), func() { _ = s.hot.Process.Signal(syscall.SIGCONT) }
}

func load(s *Deployment) (shown, func()) {
	s.hot.Admin.Eval(s.t.Context(), "for id = 1, 5000 do redis.call('SET', '{' .. KEYS[1] .. '}' .. id, id, 'EX', 300) end", []string{Key})
	s.hot.Do("SAVE")
	s.hot.Stop()
	loaded := make(chan error, 1)
	go func() {
		loaded <- s.hot.Run(s.t.Context(), "--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024")
	}()
	s.t.Cleanup(func() { <-loaded })
	return troubled(s.hot, snapshot.Loading), func() {
		testserver.Eventually(s.t, "it loads at full speed", func() bool { return s.hot.Admin.ConfigSet(s.t.Context(), "key-load-delay", "0").Err() == nil })
		if err := <-loaded; err != nil {
			s.t.Error(err)
		}
		close(loaded)
		s.awaitServing()
	}
}

func cutOff(s *Deployment) (shown, func()) {
	s.relays[s.hot].cut.Store(true)
	return troubled(s.hot, snapshot.Stalled), func() { s.relays[s.hot].cut.Store(false) }
}

func delay(s *Deployment) (shown, func()) {
	s.relays[s.hot].delay.Store(int64(100 * time.Millisecond))
	return func(snap *snapshot.Snapshot) bool {
		n := snap.Node(s.hot.Addr)
		return n.State == snapshot.Slow && n.LatencyMs >= 200 && hotOn(snap, s.hot) != nil
	}, func() { s.relays[s.hot].delay.Store(0) }
}

// promoted is for a replica that has taken its dead primary's place.
func (s *Deployment) promoted() (shown, func()) {
	dead := s.hot
	s.hot, s.replica = s.replica, dead
	s.drive(s.hot)
	return func(snap *snapshot.Snapshot) bool {
			return troubled(dead, snapshot.Down)(snap) && hotOn(snap, s.hot) != nil && snap.Node(s.hot.Addr).Role == snapshot.Primary
		}, func() {
			dead.Restart()
			testserver.Eventually(s.t, "it follows the new primary", func() bool {
				return strings.Contains(dead.Admin.Info(s.t.Context()).Val(), "master_link_status:up")
			})
		}
}

func failOver(s *Deployment) (shown, func()) {
	testserver.Eventually(s.t, "the replica is in step", func() bool { return s.replica.Info().LinkUp })
	s.hot.Stop()
	s.replica.Do("CLUSTER FAILOVER TAKEOVER")
	return s.promoted()
}

func failOverBySentinel(s *Deployment) (shown, func()) {
	s.hot.Stop()
	testserver.Eventually(s.t, "the Sentinel has promoted the replica", func() bool {
		// A Sentinel drops the clients of a server whose role it changes.
		return strings.Contains(s.replica.Admin.Info(s.t.Context()).Val(), "role:master")
	})
	return s.promoted()
}

// reshard moves the key's slot away under its load, and at the end back.
func reshard(s *Deployment) (shown, func()) {
	s.moveSlot(s.hot, s.other)
	return func(snap *snapshot.Snapshot) bool {
		return hotOn(snap, s.other) != nil && hotOn(snap, s.hot) == nil && !snap.Has(snapshot.Blind)
	}, func() { s.moveSlot(s.other, s.hot) }
}

func (s *Deployment) moveSlot(from, to *testserver.Server) {
	slot, id := from.Do("CLUSTER KEYSLOT %s", Key), to.Do("CLUSTER MYID")
	to.Do("CLUSTER SETSLOT %s IMPORTING %s", slot, from.Do("CLUSTER MYID"))
	from.Do("CLUSTER SETSLOT %s MIGRATING %s", slot, id)
	if keys := strings.Trim(from.Do("CLUSTER GETKEYSINSLOT %s 10000", slot), "[]"); keys != "" {
		args := []any{"MIGRATE", "127.0.0.1", to.Port, "", 0, 5000, "REPLACE", "KEYS"}
		for key := range strings.FieldsSeq(keys) {
			args = append(args, key)
		}
		if err := from.Admin.Do(context.Background(), args...).Err(); err != nil {
			s.t.Fatal(err)
		}
	}
	to.Do("CLUSTER SETSLOT %s NODE %s", slot, id)
	from.Do("CLUSTER SETSLOT %s NODE %s", slot, id)
	s.drive(to)
}

func exhaust(s *Deployment) (shown, func()) {
	s.hot.Do("CONFIG SET maxmemory 1")
	return func(snap *snapshot.Snapshot) bool {
		n := snap.Node(s.hot.Addr)
		return n.MaxMemory == 1 && slices.ContainsFunc(n.Errors, func(e snapshot.Rate) bool { return e.Name == "OOM" }) && hotOn(snap, s.hot) != nil
	}, func() { s.hot.Do("CONFIG SET maxmemory 0") }
}

// rotate ends when keyheat's file has the new password.
func rotate(s *Deployment) (shown, func()) {
	s.rotations++
	for _, server := range s.Servers {
		server.Do("ACL SETUSER watcher resetpass >%s", s.password())
		// It must outlast a later restart.
		server.Do("CONFIG REWRITE")
	}
	s.other.Do("CLIENT KILL USER watcher")
	return func(snap *snapshot.Snapshot) bool {
		// A connection that has logged in stays so, but each burst logs in again.
		return troubled(s.other, snapshot.Rejected)(snap) && strings.Contains(snap.Node(s.other.Addr).Problem, "password") &&
			(strings.Contains(snap.Node(s.hot.Addr).Blind, "password") || !slices.Contains(snap.Node(s.hot.Addr).Sources, snapshot.Sample))
	}, s.writePassword
}
