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
	sweepEvery = 5 * time.Second
	idleFor    = 10 * time.Minute
)

// Server is what lies at one end of a connection.
type Server struct {
	// Addr is the node's, as the model knows it.
	Addr string
	// Backend is set if its traffic comes from the watched proxy, where it is counted.
	Backend bool
}

// Options say which packets matter.
type Options struct {
	// Servers is nil if any endpoint that is sent a command is one.
	Servers *Servers
	// Own, if set, knows the connections that are keyheat's, whether or not they are seen to say so.
	Own      func(client netip.AddrPort) bool
	Backends *passive.BackendMap
}

// ends is a connection's two, in an order that does not depend on the packet's direction.
type ends struct {
	addrs [2][16]byte
	ports [2]uint16
}

func endsOf(s *segment) ends {
	a, b := s.from, s.to
	if a.Port() > b.Port() || a.Port() == b.Port() && b.Addr().Less(a.Addr()) {
		a, b = b, a
	}
	return ends{[2][16]byte{a.Addr().As16(), b.Addr().As16()}, [2]uint16{a.Port(), b.Port()}}
}

// flows follows every connection. It belongs to one goroutine.
type flows struct {
	Options
	ledger      *passive.Aggregator
	connections map[ends]*connection
	// found holds the servers that were known by what they were sent.
	found map[netip.AddrPort]bool
	// now is the latest packet's time, in Unix nanoseconds.
	now, swept int64
	heldBytes  int
	// These are reused from command to command.
	op    passive.Op
	keys  []keyspec.Key
	spare spareCalls

	packets, tcpPackets, encrypted, turnedAway int64
}

func newFlows(options Options, ledger *passive.Aggregator) *flows {
	return &flows{Options: options, ledger: ledger, connections: map[ends]*connection{}, found: map[netip.AddrPort]bool{}}
}

// keysOf is valid until the next call.
func (f *flows) keysOf(r *resp.Request) []keyspec.Key {
	f.keys = r.Command.AppendKeys(f.keys[:0], r.Args)
	return f.keys
}

func (f *flows) add(s *segment, at int64) {
	f.tcpPackets++
	f.passTime(at)
	id := endsOf(s)
	c := f.connections[id]
	if c != nil && s.syn && !s.acks && s.seq+1 != c.up.next {
		// The port is in use again.
		f.close(id)
		c = nil
	}
	if c == nil {
		if c = f.open(s); c == nil {
			return
		}
		f.connections[id] = c
	}
	if c.add(s); s.rst || c.up.ended && c.down.ended {
		f.close(id)
	}
}

// open returns nil unless the packet shows which end is a server.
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
		f.turnedAway++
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

// serverAt is asked once a connection has proved to carry commands.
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

// isTLS knows the header of a handshake's record, and of one with data.
func isTLS(data []byte) bool {
	return len(data) >= 5 && (data[0] == 0x16 || data[0] == 0x17) && data[1] == 3 && data[2] <= 4
}

func (f *flows) close(id ends) {
	f.connections[id].giveUp()
	delete(f.connections, id)
}

func (f *flows) passTime(to int64) {
	if f.now = to; to-f.swept < int64(sweepEvery) && to >= f.swept-int64(sweepEvery) {
		return
	}
	before, idle := f.swept, int64(idleFor)
	if f.swept = to; len(f.connections) > maxConnections/2 {
		idle = int64(sweepEvery)
	}
	maps.DeleteFunc(f.connections, func(_ ends, c *connection) bool {
		if c.waitsSince(before) {
			c.giveUp()
		}
		return c.seen < min(before, to-idle)
	})
	f.tell()
}

func (f *flows) end() {
	for id := range f.connections {
		f.close(id)
	}
	f.tell()
}

// NoTLS names the alternatives.
const NoTLS = "its traffic is TLS, which a capture cannot read: use --sources sample or hotkeys, the tap, or a proxy's log"

func (f *flows) tell() {
	f.ledger.UpdateInput(func(in *snapshot.Input) {
		switch in.Records = f.packets; {
		case f.encrypted > 0 && in.Commands == 0:
			in.Problem = NoTLS
		case f.encrypted > 0 && f.Servers != nil:
			in.Problem = "some of " + NoTLS
		case f.turnedAway > 0:
			in.Problem = "only 65,536 connections at a time are followed"
		default:
			in.Problem = ""
		}
	})
}
