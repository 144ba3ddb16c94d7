package capture

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// Servers matches the endpoints in packets to the addresses by which keyheat knows its nodes.
// One goroutine may call Set while another captures.
type Servers struct {
	// Local is set for a capture on this host, where a local server can be reached at any of the host's addresses.
	Local bool

	known    atomic.Pointer[knownServers]
	resolved map[string][]netip.Addr
}

type knownServers struct {
	byEndpoint map[netip.AddrPort]Server
	// byPort holds the servers that were given by port alone.
	byPort map[uint16]Server
	ports  []uint16
}

// Set replaces the servers, which are keyed by the address that reaches them. An address with no host matches
// every server on its port.
func (s *Servers) Set(ctx context.Context, servers map[string]Server) {
	known := &knownServers{byEndpoint: map[netip.AddrPort]Server{}, byPort: map[uint16]Server{}}
	own := s.ownAddresses()
	for addr, server := range servers {
		host, portText, _ := net.SplitHostPort(addr)
		number, err := strconv.ParseUint(portText, 10, 16)
		if err != nil {
			continue
		}
		port := uint16(number)
		hosts := s.resolve(ctx, host)
		known.ports = append(known.ports, port)
		if host == "" {
			known.byPort[port] = server
		}
		for _, ip := range hosts {
			known.byEndpoint[netip.AddrPortFrom(ip, port)] = server
			if !slices.Contains(own, ip) && (!s.Local || !ip.IsLoopback()) {
				continue
			}
			for _, other := range own {
				if _, taken := known.byEndpoint[netip.AddrPortFrom(other, port)]; !taken {
					known.byEndpoint[netip.AddrPortFrom(other, port)] = server
				}
			}
		}
	}
	slices.Sort(known.ports)
	known.ports = slices.Compact(known.ports)
	s.known.Store(known)
}

func (s *Servers) ownAddresses() (own []netip.Addr) {
	all, _ := net.InterfaceAddrs() // without them, a server is found by its own address alone
	for _, addr := range all {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && s.Local {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

func (s *Servers) resolve(ctx context.Context, host string) []netip.Addr {
	const mostKept = 4096
	if ips, known := s.resolved[host]; known || host == "" {
		return ips
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // on failure, the host's packets match no server
	for i, ip := range ips {
		ips[i] = ip.Unmap().WithZone("")
	}
	if s.resolved == nil || len(s.resolved) >= mostKept {
		s.resolved = map[string][]netip.Addr{}
	}
	s.resolved[host] = ips
	return ips
}

func (s *Servers) find(end netip.AddrPort) (Server, bool) {
	known := s.known.Load()
	server, found := known.byEndpoint[end]
	if !found {
		server, found = known.byPort[end.Port()]
		if found && server.Addr == "" {
			server.Addr = end.String()
		}
	}
	return server, found
}
