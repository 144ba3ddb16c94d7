package capture

import (
	"maps"
	"net/netip"
	"time"

	"github.com/keyheat/keyheat/internal/redis/keyspec"
	"github.com/keyheat/keyheat/internal/redis/resp"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/passive"
)

const (
	maxConnections = 1 << 16
	// A request is counted without its reply once it has waited for one to two sweeps.
	sweepEvery  = 5 * time.Second
	idleTimeout = 10 * time.Minute
)

// Server is what lies at one end of a connection.
type Server struct {
	// Addr is the node's address as the model knows it.
	Addr string
	// Backend is set for a server behind the watched proxy. Its commands are counted at the proxy instead.
	Backend bool
}

// Options say which packets matter.
type Options struct {
	// Servers lists the servers to watch. If it is nil, any endpoint that is sent a command is taken for a server.
	Servers *Servers
	// Own, if set, recognises keyheat's own connections, even if their CLIENT SETNAME was not captured.
	Own func(client netip.AddrPort) bool
	// Backends is told which backend the proxy sends each key to.
	Backends *passive.BackendMap
}

// connectionID identifies a connection by its two endpoints, in an order that does not depend on the packet's direction.
type connectionID struct {
	addrs [2][16]byte
	ports [2]uint16
}

func connectionIDOf(s *segment) connectionID {
	a, b := s.from, s.to
	if a.Port() > b.Port() || a.Port() == b.Port() && b.Addr().Less(a.Addr()) {
		a, b = b, a
	}
	return connectionID{[2][16]byte{a.Addr().As16(), b.Addr().As16()}, [2]uint16{a.Port(), b.Port()}}
}

// flows follows every connection. It belongs to one goroutine.
type flows struct {
	Options
	aggregator  *passive.Aggregator
	connections map[connectionID]*connection
	// found holds the endpoints that have been sent commands, for when Servers is nil.
	found map[netip.AddrPort]bool
	// now is the latest packet's time and lastSweep the latest sweep's, in Unix nanoseconds.
	now, lastSweep int64
	// heldBytes is the size of the out-of-order segments of all streams.
	heldBytes int
	// These are reused from command to command.
	op     passive.Op
	keys   []keyspec.Key
	queues queuePool

	packets, tcpPackets int64
	// encrypted counts the TLS connections, and untracked the packets passed over because of maxConnections.
	encrypted, untracked int64
}

func newFlows(options Options, aggregator *passive.Aggregator) *flows {
	return &flows{Options: options, aggregator: aggregator, connections: map[connectionID]*connection{}, found: map[netip.AddrPort]bool{}}
}

// keysOf returns the positions of a request's keys. The result is valid until the next call.
func (f *flows) keysOf(r *resp.Request) []keyspec.Key {
	f.keys = r.Command.AppendKeys(f.keys[:0], r.Args)
	return f.keys
}

func (f *flows) add(s *segment, at int64) {
	f.tcpPackets++
	f.advance(at)
	id := connectionIDOf(s)
	c := f.connections[id]
	if c != nil && s.syn && !s.acks && s.seq+1 != c.toServer.next {
		// A new connection has reused the port.
		f.close(id)
		c = nil
	}
	if c == nil {
		c = f.open(s)
		if c == nil {
			return
		}
		f.connections[id] = c
	}
	c.add(s)
	if s.rst || c.toServer.ended && c.toClient.ended {
		f.close(id)
	}
}

// open starts to follow the packet's connection. It returns nil unless the packet shows which end is the server.
func (f *flows) open(s *segment) *connection {
	begins := s.syn && !s.acks
	if !begins && len(s.payload) == 0 {
		return nil
	}
	client, server := s.from, s.to
	if f.isServer(client) && !begins && !f.isServer(server) {
		client, server = server, client
	}
	switch {
	case f.isServer(server):
	case f.Servers != nil:
		return nil
	// What a primary sends to its replica looks like requests.
	case !begins && (isEphemeral(server) && !isEphemeral(client) || !isTLS(s.payload) && resp.Start(s.payload) < 0):
		return nil
	}
	if len(f.connections) >= maxConnections {
		f.untracked++
		return nil
	}
	return newConnection(f, client, server, begins)
}

func (f *flows) isServer(end netip.AddrPort) bool {
	if f.Servers == nil {
		return f.found[end]
	}
	_, found := f.Servers.find(end)
	return found
}

// serverAt returns the server at an endpoint that has been sent a command, and remembers it as a server.
func (f *flows) serverAt(end netip.AddrPort) Server {
	if f.Servers != nil {
		server, _ := f.Servers.find(end)
		return server
	}
	if len(f.found) < maxConnections {
		f.found[end] = true
	}
	return Server{Addr: end.String()}
}

func isEphemeral(end netip.AddrPort) bool { return end.Port() >= 32768 }

// isTLS reports whether data begins with the header of a TLS handshake or application-data record.
func isTLS(data []byte) bool {
	return len(data) >= 5 && (data[0] == 0x16 || data[0] == 0x17) && data[1] == 3 && data[2] <= 4
}

func (f *flows) close(id connectionID) {
	f.connections[id].flush()
	delete(f.connections, id)
}

// advance sets the present, and every few seconds sweeps: it counts overdue requests and drops idle connections.
func (f *flows) advance(to int64) {
	f.now = to
	if to-f.lastSweep < int64(sweepEvery) && to >= f.lastSweep-int64(sweepEvery) {
		return
	}
	before := f.lastSweep
	idle := int64(idleTimeout)
	f.lastSweep = to
	if len(f.connections) > maxConnections/2 {
		idle = int64(sweepEvery)
	}
	maps.DeleteFunc(f.connections, func(_ connectionID, c *connection) bool {
		if c.waitsSince(before) {
			c.flush()
		}
		return c.lastSeen < min(before, to-idle)
	})
	f.updateStatus()
}

func (f *flows) end() {
	for id := range f.connections {
		f.close(id)
	}
	f.updateStatus()
}

// NoTLS explains that encrypted traffic cannot be captured, and names the sources to use instead.
const NoTLS = "its traffic is TLS, which a capture cannot read: use --sources sample or hotkeys, the tap, or a proxy's log"

// updateStatus updates the packet count and the problem that the user is shown.
func (f *flows) updateStatus() {
	f.aggregator.UpdateInput(func(in *snapshot.Input) {
		in.Records = f.packets
		switch {
		case f.encrypted > 0 && in.Commands == 0:
			in.Problem = NoTLS
		case f.encrypted > 0 && f.Servers != nil:
			in.Problem = "some of " + NoTLS
		case f.untracked > 0:
			in.Problem = "only 65,536 connections at a time are followed"
		default:
			in.Problem = ""
		}
	})
}
