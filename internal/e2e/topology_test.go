package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/redis/localserver"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

func hasRole(addr string, role snapshot.Role) func(*snapshot.Snapshot) bool {
	return func(s *snapshot.Snapshot) bool { n := s.Node(addr); return n != nil && n.Up && n.Role == role }
}

func TestClusterIsFollowedThroughFailoverAndResharding(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 1)
	old, replica := servers[0], servers[3]
	hammer(old, slotKeys[0])
	for i := 1; i < 3; i++ {
		servers[i].Drive(200, cmd("GET", slotKeys[i]))
	}

	keyheat := testtool.Follow(t, replica.Addr)
	snap := keyheat.Until("the key is hot on a skewed node", func(s *snapshot.Snapshot) bool {
		return allUp(4)(s) && isHotOn(slotKeys[0], old.Addr)(s) && s.Node(old.Addr).Skewed
	})
	if snap.Topology != "cluster" || snap.Findings[0].Severity != snapshot.Critical || snap.Node(servers[1].Addr).Skewed {
		t.Errorf("the %s has the findings %+v", snap.Topology, snap.Findings)
	}

	replica.Replace(old, servers)
	hammer(replica, slotKeys[0])
	keyheat.Until("the roles have swapped", func(s *snapshot.Snapshot) bool {
		return hasRole(old.Addr, snapshot.Replica)(s) && hasRole(replica.Addr, snapshot.Primary)(s) && isHotOn(slotKeys[0], replica.Addr)(s)
	})

	joiner := testserver.Start(t, "cluster-enabled yes")
	id, slot := joiner.Do("CLUSTER MYID"), servers[1].Do("CLUSTER KEYSLOT %s", slotKeys[1])
	for _, s := range servers {
		joiner.Do("CLUSTER MEET 127.0.0.1 %d", s.Port)
	}
	for _, s := range servers {
		testserver.Eventually(t, "the new node is known", func() bool {
			return strings.Contains(s.Do("CLUSTER NODES"), id) && strings.Contains(joiner.Do("CLUSTER NODES"), s.Do("CLUSTER MYID"))
		})
	}
	joiner.Do("CLUSTER SETSLOT %s IMPORTING %s", slot, servers[1].Do("CLUSTER MYID"))
	servers[1].Do("CLUSTER SETSLOT %s MIGRATING %s", slot, id)
	// Discovery starts from the node that is migrating the slot, whose slots then form two ranges.
	testtool.Follow(t, servers[1].Addr).Until("all five are seen mid-migration", allUp(5))
	joiner.Do("CLUSTER SETSLOT %s NODE %s", slot, id)
	servers[1].Do("CLUSTER SETSLOT %s NODE %s", slot, id)
	hammer(joiner, slotKeys[1])
	keyheat.Until("the key is hot on the new node", isHotOn(slotKeys[1], joiner.Addr))

	leaver := old.Do("CLUSTER MYID")
	old.Stop()
	keyheat.Until("the old primary is down", inState(old.Addr, snapshot.Down))
	for _, s := range append(servers[1:], joiner) {
		s.Do("CLUSTER FORGET %s", leaver)
	}
	keyheat.Until("it is gone from the list", allUp(4))
}

func TestLoneClusterNodeAnnouncesNoHost(t *testing.T) {
	t.Parallel()
	s := testserver.StartCluster(t, 1, 0)[0]
	hammer(s, "hot")
	testtool.Follow(t, s.Addr).Until("the key is hot", isHotOn("hot", s.Addr))
}

func TestAnnouncedAddressThatCannotBeReached(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 3, 0)
	var announced []string
	for _, s := range servers[:2] {
		announced = append(announced, testserver.ClosedPort(t))
		_, port, _ := strings.Cut(announced[len(announced)-1], ":")
		s.Do("CONFIG SET cluster-announce-bus-port %d", s.Port+10_000)
		s.Do("CONFIG SET cluster-announce-port %s", port)
		// Redis 6.2 lists itself under the new port only after a restart.
		s.Do("CONFIG REWRITE")
		s.Restart()
	}
	testserver.Eventually(t, "the addresses are announced", func() bool {
		return !slices.ContainsFunc(servers, func(s *testserver.Server) bool {
			nodes := s.Do("CLUSTER NODES")
			return !strings.Contains(nodes, announced[0]) || !strings.Contains(nodes, announced[1])
		})
	})
	hammer(servers[1], slotKeys[1])

	// The node that the user named is reached the way that the user reached it.
	snap := testtool.Follow(t, servers[0].Addr).Until("one is out of reach", func(s *snapshot.Snapshot) bool {
		return inState(announced[1], snapshot.Down)(s) && hasRole(announced[0], snapshot.Primary)(s)
	})
	lost := snap.Node(announced[1])
	if lost.Up || lost.Ops.Known() || lost.Heat.Known() || !snap.Has(snapshot.Blind) {
		t.Errorf("it looks idle: %+v", lost)
	}
	wantContains(t, lost.Problem, "--map "+announced[1])
	testtool.Follow(t, servers[0].Addr, "--map", announced[1]+"="+servers[1].Addr).Until("the key is hot",
		isHotOn(slotKeys[1], announced[1]))
}

func TestClusterThatWillNotListItself(t *testing.T) {
	t.Parallel()
	s := testserver.StartCluster(t, 1, 0, "user watcher on >pw ~* &* +@all -cluster")[0]
	hammer(s, "hot")
	snap := testtool.Follow(t, s.Addr, "--user", "watcher", "-a", "pw").Until("the key is hot", isHot("hot"))
	if degradationsNaming(snap, "+cluster|nodes") != 1 {
		t.Errorf("the degradations are %v", snap.Degradations)
	}
}

func TestReplicationIsFoundFromAnyNodeUnderAnyName(t *testing.T) {
	t.Parallel()
	primary := testserver.Start(t)
	first, second := primary.StartReplica(), primary.StartReplica()
	alias := fmt.Sprint("localhost:", first.Port)
	keyheat := testtool.Follow(t, alias)
	keyheat.Until("each is listed once", func(s *snapshot.Snapshot) bool { return s.Settled && allUp(3)(s) && s.Node(alias) != nil })

	primary.Stop()
	second.Do("REPLICAOF NO ONE")
	first.Do("REPLICAOF 127.0.0.1 %d", second.Port)
	hammer(second, "hot")
	keyheat.Until("the failover is shown", func(s *snapshot.Snapshot) bool {
		return len(s.Nodes) == 3 && inState(primary.Addr, snapshot.Down)(s) && hasRole(second.Addr, snapshot.Primary)(s) && isHot("hot")(s)
	})
}

func startSentinel(t *testing.T, config ...string) *testserver.Server {
	t.Helper()
	return testserver.StartWith(t, localserver.Options{Sentinel: true, Config: config})
}

func TestSentinelIsFollowedThroughFailover(t *testing.T) {
	t.Parallel()
	const watcher = "user watcher on >data ~* &* +@all"
	primary := testserver.Start(t, watcher)
	replica := primary.StartReplica(watcher)
	config := []string{fmt.Sprintf("sentinel monitor shop 127.0.0.1 %d 1", primary.Port), "sentinel down-after-milliseconds shop 1000"}
	first, second := startSentinel(t, config...), startSentinel(t, config...)
	testserver.Eventually(t, "the Sentinels know each other and the replica", func() bool {
		return strings.Contains(first.Do("SENTINEL SENTINELS shop"), fmt.Sprint(second.Port)) &&
			strings.Contains(first.Do("SENTINEL REPLICAS shop"), replica.Addr)
	})

	// The Sentinels have no password, and do not know the data nodes' user.
	keyheat := testtool.Follow(t, first.Addr, "--user", "watcher", "-a", "data")
	if snap := keyheat.Until("both nodes are up", allUp(2)); snap.Topology != "sentinel" {
		t.Errorf("the topology is %s", snap.Topology)
	}
	first.Stop()
	testserver.Eventually(t, "a failover starts", func() bool {
		return second.Admin.Do(t.Context(), "SENTINEL", "FAILOVER", "shop").Err() == nil
	})
	hammer(replica, "hot")
	keyheat.Until("the replica is promoted", func(s *snapshot.Snapshot) bool {
		return hasRole(replica.Addr, snapshot.Primary)(s) && isHotOn("hot", replica.Addr)(s)
	})
	late := replica.StartReplica(watcher)
	keyheat.Until("the other Sentinel tells of a new replica", hasRole(late.Addr, snapshot.Replica))
}

func TestSentinelWithItsOwnPasswordAndSeveralMasters(t *testing.T) {
	t.Parallel()
	shop, mail := testserver.Start(t), testserver.Start(t, "requirepass data")
	sentinel := startSentinel(t, "requirepass own",
		fmt.Sprintf("sentinel monitor shop 127.0.0.1 %d 1", shop.Port), fmt.Sprintf("sentinel monitor mail 127.0.0.1 %d 1", mail.Port))

	wantMistake(t, 1, "--sentinel-pass", sentinel.Addr, "--sentinel-master", "mail", "-a", "data")
	wantMistake(t, 1, "mail, shop: choose with --sentinel-master", sentinel.Addr, "--sentinel-pass", "own")
	wantMistake(t, 1, "is not a Sentinel", shop.Addr, "--sentinel-master", "shop")
	testtool.Follow(t, sentinel.Addr, "--sentinel-pass", "own", "--sentinel-master", "mail", "-a", "data").
		Until("its master is up", hasRole(mail.Addr, snapshot.Primary))
}
