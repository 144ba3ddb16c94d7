package topology

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
)

const clusterRefreshEvery = 2 * time.Second

// clusterView is one node's reply to CLUSTER NODES.
type clusterView struct {
	members []Member
	self    string
	slots   []slotRange
}

func (r *Topology) discoverCluster(ctx context.Context, client *redis.Client, seed *info.Info) error {
	t, now := r.target, time.Now()
	text, err := client.ClusterNodes(ctx).Result()
	if target.Forbidden(err) {
		r.ClusterRefusal = err
		r.ObserveInfo(t.Addr, seed, now)
		return nil
	}
	if err != nil {
		return err
	}
	view := r.parseClusterNodes(text, t.Addr)
	r.kind, r.nextRefresh = Cluster, now.Add(clusterRefreshEvery)
	r.replace(view.members, now)
	r.setSlots(view.slots)

	// The user's address may be a name that leads to any node, so the announced
	// one is better. But behind a tunnel, the user's is the only one that works.
	if view.self != t.Addr && t.Map.Apply(view.self) == view.self && r.isElsewhere(ctx, view.self, seed) {
		t.Tunnel(view.self)
	}
	return nil
}

// isElsewhere reports whether addr fails to lead to the server that gave seed.
func (r *Topology) isElsewhere(ctx context.Context, addr string, seed *info.Info) bool {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	client, found, err := askInfo(ctx, r.target, addr, r.target.Login)
	if err != nil {
		return true
	}
	_ = client.Close()
	return found.RunID != seed.RunID
}

// ClaimRefresh reports whether the caller should now ask its node for CLUSTER
// NODES. Nodes that do not answer never ask, so the job falls to one that does.
func (r *Topology) ClaimRefresh(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kind != Cluster || now.Before(r.nextRefresh) {
		return false
	}
	r.nextRefresh = now.Add(clusterRefreshEvery)
	return true
}

// ObserveClusterNodes takes the reply to CLUSTER NODES from the node at addr.
func (r *Topology) ObserveClusterNodes(addr, text string, now time.Time) {
	// A node that was taken out of the cluster knows only itself, and has no slots.
	if view := r.parseClusterNodes(text, addr); len(view.slots) > 0 || len(view.members) > 1 {
		r.replace(view.members, now)
		r.setSlots(view.slots)
	}
}

// parseClusterNodes reads lines of "id ip:port@bus[,hostname] flags primary
// ping pong epoch link slots...".
func (r *Topology) parseClusterNodes(text, asked string) (view clusterView) {
	const firstSlotField = 8
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < firstSlotField {
			continue
		}
		flags := strings.Split(fields[2], ",")
		if slices.Contains(flags, "handshake") || slices.Contains(flags, "noaddr") {
			continue
		}
		addr := r.announced(fields[1], asked)
		if slices.Contains(flags, "myself") {
			view.self = addr
		}
		member := Member{Addr: addr, Replica: !slices.Contains(flags, "master"), ID: escape.Text(fields[0])}
		for _, served := range parseSlots(fields[firstSlotField:], addr) {
			view.slots, member.Slots = append(view.slots, served), member.Slots+served.last-served.first+1
		}
		view.members = append(view.members, member)
	}
	return view
}

func (r *Topology) announced(field, asked string) string {
	endpoint, extras, _ := strings.Cut(field, ",")
	endpoint, _, _ = strings.Cut(endpoint, "@")
	// An IPv6 address comes without brackets.
	colon := strings.LastIndexByte(endpoint, ':')
	host, port := endpoint[:max(colon, 0)], endpoint[colon+1:]
	if hostname, _, _ := strings.Cut(extras, ","); hostname != "" && r.prefersNames() {
		host = hostname
	}
	// A node learns its own address only when another node calls it.
	if host == "" && target.IsSocket(asked) {
		return asked
	}
	askedHost, _, _ := net.SplitHostPort(asked)
	return escape.Text(net.JoinHostPort(cmp.Or(host, askedHost), port))
}

// prefersNames is true where announced host names are likely to be needed: for
// certificates, or because the user reaches the cluster by name too.
func (r *Topology) prefersNames() bool {
	host, _, _ := net.SplitHostPort(r.target.Addr)
	_, notIP := netip.ParseAddr(host)
	return r.target.TLS != nil || notIP != nil && host != "" && host != "localhost"
}
