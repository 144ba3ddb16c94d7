package sources

import (
	"net"
	"net/netip"
	"sync"
)

// ownConnections holds the local address of keyheat's latest connection to each node, so that a capture can leave it out.
// Client names are not enough: a proxy takes none, and a connection may be named before the capture follows it.
type ownConnections struct {
	mu    sync.Mutex
	addrs map[string]netip.AddrPort
}

// recorder returns the function to call with each new connection to the node.
func (o *ownConnections) recorder(node string) func(net.Conn) {
	return func(conn net.Conn) {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.addrs == nil {
			o.addrs = map[string]netip.AddrPort{}
		}
		o.addrs[node], _ = netip.ParseAddrPort(conn.LocalAddr().String()) // a unix socket is not captured
	}
}

func (o *ownConnections) forget(node string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.addrs, node)
}

func (o *ownConnections) has(client netip.AddrPort) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, addr := range o.addrs {
		if addr == client {
			return true
		}
	}
	return false
}
