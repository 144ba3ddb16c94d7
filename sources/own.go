package sources

import (
	"net"
	"net/netip"
	"sync"
)

// ownConnections knows keyheat's end of its latest connection to each node. A capture cannot go by their
// names alone: a proxy takes none, and a node may be given one before its packets are followed.
type ownConnections struct {
	mu   sync.Mutex
	ends map[string]netip.AddrPort
}

// to returns what to tell of each new connection to the node.
func (o *ownConnections) to(node string) (dialled func(net.Conn)) {
	return func(conn net.Conn) {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.ends == nil {
			o.ends = map[string]netip.AddrPort{}
		}
		o.ends[node], _ = netip.ParseAddrPort(conn.LocalAddr().String()) // a unix socket is not captured
	}
}

func (o *ownConnections) forget(node string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.ends, node)
}

func (o *ownConnections) has(client netip.AddrPort) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, end := range o.ends {
		if end == client {
			return true
		}
	}
	return false
}
