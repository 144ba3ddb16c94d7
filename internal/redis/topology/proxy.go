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

// discoverProxy needs only PING of the proxy. The back ends are those that the user and the statistics name.
func discoverProxy(ctx context.Context, t *target.Target) (*Topology, error) {
	client := t.ProxyClient(func(net.Conn) {})
	defer client.Close()
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, err
	}
	r, now := &Topology{target: t, kind: Proxy, entries: map[string]*entry{}}, time.Now()
	aliases := map[string]string{}
	for _, backend := range t.Behind.Backends {
		r.mention(Member{Addr: backend.Addr}, now)
		aliases[backend.Alias] = backend.Addr
	}
	if t.Behind.Stats != "" {
		servers, err := twemproxy.Read(ctx, t.Behind.Stats, t.Behind.Pool)
		if err != nil {
			return nil, rejected(t.Behind.Stats, "%s", escape.Text(err.Error()))
		}
		for name := range servers {
			addr := cmp.Or(aliases[name], addressIn(name, t.Addr))
			r.mention(Member{Addr: cmp.Or(addr, escape.Text(name)), StatsName: name, Unaddressed: addr == ""}, now)
		}
	}
	r.mention(Member{Addr: t.Addr, Proxy: true}, now)
	return r, nil
}

// addressIn is empty for an alias. A server on the proxy's own loopback is looked for on the proxy's host.
func addressIn(name, proxy string) string {
	host, port, err := net.SplitHostPort(name)
	if err != nil || strings.Trim(port, "0123456789") != "" || escape.Text(name) != name {
		return ""
	}
	isLoopback := func(host string) bool { ip, _ := netip.ParseAddr(host); return ip.IsLoopback() || host == "localhost" }
	if proxyHost, _, _ := net.SplitHostPort(proxy); isLoopback(host) && proxyHost != "" && !isLoopback(proxyHost) {
		host = proxyHost
	}
	return net.JoinHostPort(host, port)
}
