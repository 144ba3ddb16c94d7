package topology

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
)

const (
	// MaxMembers is how many nodes are followed.
	MaxMembers = 2000
	// listLag is how long nodes or Sentinels may disagree about who is a member.
	listLag = 5 * time.Second
	// A primary stops listing a replica the moment that it dies, which is just
	// when the user needs to see it.
	silentReplicaStays = 10 * time.Minute
)

// Topology is the current list of nodes. It is safe for concurrent use.
type Topology struct {
	target    *target.Target
	kind      Kind
	sentinels *sentinels
	// ClusterRefusal is the server's answer if it would not list its cluster.
	// The roster then holds only the target's own shard.
	ClusterRefusal error

	// slots is nil outside a cluster.
	slots atomic.Pointer[[]slotRange]

	mu          sync.Mutex
	entries     map[string]*entry
	nextRefresh time.Time
}

type entry struct {
	Member
	// seen is when the node was last listed or, with no list to go by, heard.
	seen                        time.Time
	runID, formerRunID, history string
	// aliasOf is the address under which the same server is already listed.
	aliasOf string
}

func (e *entry) setRunID(id string) {
	if id != e.runID {
		e.formerRunID, e.runID = e.runID, id
	}
}

// Members returns the kind of topology and its nodes, in no order.
func (r *Topology) Members() (Kind, []Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var members []Member
	for _, e := range r.entries {
		if original := r.entries[e.aliasOf]; original == nil || original.runID != e.runID {
			e.aliasOf = ""
			members = append(members, e.Member)
		}
	}
	switch {
	case r.ClusterRefusal != nil:
		return Cluster, members
	case r.kind == Replication && len(members) == 1:
		return Standalone, members
	}
	return r.kind, members
}

// replace takes a full list of members, from a cluster node or a Sentinel.
func (r *Topology) replace(members []Member, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, member := range members {
		r.mention(member, now)
	}
	maps.DeleteFunc(r.entries, func(_ string, e *entry) bool { return now.Sub(e.seen) > listLag })
}

func (r *Topology) mention(member Member, now time.Time) *entry {
	e := r.entries[member.Addr]
	if e == nil {
		e = &entry{}
		if len(r.entries) < MaxMembers {
			r.entries[member.Addr] = e
		}
	}
	e.Member, e.seen = member, now
	return e
}

// ObserveInfo takes a node's INFO. Without a cluster or Sentinels, following the
// replication links in it is the only way to the other nodes.
func (r *Topology) ObserveInfo(addr string, node *info.Info, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kind != Replication {
		if e := r.entries[addr]; e != nil {
			e.setRunID(node.RunID)
		}
		return
	}

	e := r.mention(Member{Addr: addr, Replica: node.IsReplica}, now)
	if e.runID != node.RunID {
		for other, known := range r.entries {
			if known.runID == node.RunID && known.aliasOf == "" && node.RunID != "" {
				e.aliasOf = other
			}
		}
	}
	e.setRunID(node.RunID)
	e.history = node.ReplicationID

	for _, replica := range node.Replicas {
		r.mention(Member{Addr: replica, Replica: true}, now)
	}
	// The replica may know its primary by another name than the user does.
	if node.IsReplica && !r.hasPrimaryOf(node.ReplicationID) {
		r.mention(Member{Addr: net.JoinHostPort(node.PrimaryHost, node.PrimaryPort)}, now)
	}
	maps.DeleteFunc(r.entries, func(addr string, e *entry) bool {
		return addr != r.target.Addr && now.Sub(e.seen) > silentReplicaStays
	})
}

func (r *Topology) hasPrimaryOf(history string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.entries)), func(e *entry) bool {
		return !e.Replica && e.history == history
	})
}
