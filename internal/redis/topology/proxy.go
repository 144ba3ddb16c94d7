package topology

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/twemproxy"
)

// discoverProxy sends the proxy only PING. The backends are those that the user and the statistics name.
func discoverProxy(ctx context.Context, t *target.Target) (*Topology, error) {
	client := t.ProxyClient(func(net.Conn) {})
	defer client.Close()
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, err
	}
	topo := &Topology{target: t, kind: Proxy, entries: map[string]*entry{}}
	now := time.Now()
	aliases := map[string]string{}
	for _, backend := range t.Behind.Backends {
		topo.upsert(Member{Addr: backend.Addr}, now)
		aliases[backend.Alias] = backend.Addr
	}
	if t.Behind.Stats != "" {
		servers, err := twemproxy.Read(ctx, t.Behind.Stats, t.Behind.Pool)
		if err != nil {
			return nil, rejected(t.Behind.Stats, "%s", escape.Text(err.Error()))
		}
		for name := range servers {
			addr := cmp.Or(aliases[name], backendAddress(name, t.Addr))
			topo.upsert(Member{Addr: cmp.Or(addr, escape.Text(name)), StatsName: name, Unaddressed: addr == ""}, now)
		}
	}
	topo.upsert(Member{Addr: t.Addr, Proxy: true}, now)
	return topo, nil
}

// backendAddress returns the address in a name from the proxy's statistics, or an empty string if the name is an alias.
// A server on the proxy's own loopback is looked for on the proxy's host.
func backendAddress(name, proxy string) string {
	host, port, err := net.SplitHostPort(name)
	if err != nil || strings.Trim(port, "0123456789") != "" || escape.Text(name) != name {
		return ""
	}
	isLoopback := func(host string) bool {
		ip, _ := netip.ParseAddr(host)
		return ip.IsLoopback() || host == "localhost"
	}
	if proxyHost, _, _ := net.SplitHostPort(proxy); isLoopback(host) && proxyHost != "" && !isLoopback(proxyHost) {
		host = proxyHost
	}
	return net.JoinHostPort(host, port)
}
