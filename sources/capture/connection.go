package capture

import (
	"bytes"
	"net/netip"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/redis/resp"
	"github.com/keyheat/keyheat/sources/passive"
)

// connection follows one client connection. It tracks the state that the server keeps for it: the selected database,
// the client's name, and whether replies are turned off.
type connection struct {
	flows          *flows
	client, server netip.AddrPort
	up, down       stream
	// seen is the time of the latest packet, in Unix nanoseconds.
	seen int64

	requests resp.Requests
	replies  resp.Replies
	// adrift is set while it is not known where the next reply begins, or which request it answers.
	adrift bool
	// received is the server's latest acknowledgement: the sequence number up to which it has had the requests.
	received uint32
	calls    calls

	// These are set at the first command. A connection from a proxy to its backend has a backend, and no node.
	node            *passive.Node
	backend         string
	address, caller []byte

	db int
	// fresh is set if the capture saw the connection open.
	fresh bool
	// ignored is set for traffic that is not counted: keyheat's own, TLS, replication and MONITOR.
	ignored bool
	// repliesOff and skipsNext follow CLIENT REPLY.
	repliesOff, skipsNext bool
	// script is the latest script that the client has run.
	script script
}

// requestSide and replySide are a connection as the receiver of each of its two streams.
type (
	requestSide connection
	replySide   connection
)

func newConnection(f *flows, client, server netip.AddrPort, fresh bool) *connection {
	c := &connection{flows: f, client: client, server: server, fresh: fresh, adrift: !fresh}
	c.up, c.down = stream{to: (*requestSide)(c), allHeld: &f.heldBytes}, stream{to: (*replySide)(c), allHeld: &f.heldBytes}
	if fresh {
		c.requests.Begin()
	}
	return c
}

func (c *connection) add(s *segment) {
	own, other := &c.up, &c.down
	if c.seen = c.flows.now; s.from == c.server {
		own, other = other, own
		c.received = s.ack
	}
	if own.ended = own.ended || s.fin; c.ignored {
		return
	}
	if s.acks {
		other.acknowledge(s.ack)
	}
	switch {
	case s.syn && !own.begun:
		own.beginAt(s.seq + 1)
	case s.syn:
	case c.address == nil && isTLS(s.payload):
		c.ignored = true
		c.flows.encrypted++
	case len(s.payload)+s.cut > 0:
		own.add(s.seq, s.payload, s.cut)
	}
}

// waitsSince reports whether a request or a segment has been held since before that time.
func (c *connection) waitsSince(then int64) bool {
	return c.calls.oldest() < then || c.seen < then && len(c.up.held)+len(c.down.held) > 0
}

// giveUp stops waiting for missing segments and replies, and counts every request that it has.
func (c *connection) giveUp() {
	c.up.giveUp()
	c.down.giveUp()
	c.goAdrift()
}

// goAdrift counts the queued requests without their replies, which can no longer be matched to them.
func (c *connection) goAdrift() {
	c.settle(c.calls.end())
	c.replies.Reset()
	c.adrift = true
}

// pause prepares for a time in which the filter leaves this connection out, so that the gap is not taken for packet loss.
func (c *connection) pause() {
	c.giveUp()
	c.up.begun, c.down.begun, c.requests = false, false, resp.Requests{}
}

func (side *requestSide) receive(data []byte, end uint32) {
	c := (*connection)(side)
	for pipelined := false; len(data) > 0 && !c.ignored; pipelined = true {
		used, whole := c.requests.Parse(data)
		if data = data[used:]; whole {
			c.request(&c.requests.Request, end-uint32(len(data)), pipelined)
		}
	}
	c.noteLoss()
}

func (side *requestSide) valueLeft() int { return side.requests.ValueLeft() }
func (side *replySide) valueLeft() int   { return side.replies.ValueLeft() }

func (side *requestSide) miss(missing int) {
	c := (*connection)(side)
	if c.requests.Gap(missing); c.requests.Skipped > 0 {
		// Nobody knows how many replies the lost requests will get.
		c.goAdrift()
	}
	c.noteLoss()
}

// noteLoss reports the request bytes that the parser had to skip.
func (c *connection) noteLoss() {
	if c.requests.Skipped > 0 && c.node != nil {
		c.flows.ledger.Lose(c.node, c.requests.Skipped)
	}
	c.requests.Skipped = 0
}

func (c *connection) request(r *resp.Request, end uint32, pipelined bool) {
	if c.address == nil {
		if !r.Known {
			// It may be a module's command. Queue it, so that its reply is not matched to a later request.
			c.expect(r).end = end
			return
		}
		c.identify()
	}
	formerDB, answered := c.db, !c.repliesOff && !c.skipsNext
	if c.skipsNext = false; len(r.Command.Specs) == 0 {
		answered = c.follow(r, answered)
	}
	switch {
	case c.ignored:
		c.calls = calls{}
	case c.backend != "":
		for _, key := range c.flows.keysOf(r) {
			c.flows.Backends.Saw(r.Args[key.Index], c.backend)
		}
	default:
		next := c.expect(r)
		next.sent, next.end, next.db, next.formerDB, next.pipelined = c.flows.now, end, c.db, formerDB, pipelined
		if next.silent = !answered; next.silent {
			c.passSilent()
		}
	}
}

// identify runs at the connection's first known command, which proves that it carries Redis traffic.
func (c *connection) identify() {
	f := c.flows
	c.address, c.caller, c.ignored = c.client.AppendTo(nil), c.client.Addr().AppendTo(nil), f.Own != nil && f.Own(c.client)
	if c.place(); c.fresh && !c.ignored && c.node != nil {
		f.ledger.Connect(c.node)
	}
}

func (c *connection) place() {
	if server := c.flows.serverAt(c.server); server.Backend {
		c.backend = server.Addr
	} else {
		c.node = c.flows.ledger.Node(server.Addr)
	}
}

// follow applies a keyless command to the connection's state, and reports whether the command gets one reply.
func (c *connection) follow(r *resp.Request, answered bool) bool {
	is := func(at int, word string) bool { return at < len(r.Args) && bytes.EqualFold(r.Args[at], []byte(word)) }
	switch name := r.Command.Name; {
	case name == "SELECT" && len(r.Args) == 2:
		if db, err := strconv.Atoi(string(r.Args[1])); err == nil && db >= 0 {
			c.db = db
		}
	case name == "RESET":
		c.db, c.repliesOff = 0, false
		c.setName(nil)
		return true
	case name == "CLIENT" && is(1, "REPLY") && len(r.Args) == 3:
		if c.skipsNext = is(2, "SKIP"); !c.skipsNext {
			c.repliesOff = is(2, "OFF")
		}
		return !c.skipsNext && !c.repliesOff
	case name == "CLIENT" && is(1, "SETNAME") && len(r.Args) == 3:
		c.setName(r.Args[2])
	case name == "HELLO":
		// The other option is AUTH, with a user and a password.
		for at := 2; at+1 < len(r.Args); at += 3 {
			if is(at, "SETNAME") {
				c.setName(r.Args[at+1])
				break
			}
		}
	// On a replication link the commands flow from the server, and a monitor's feed is not client traffic.
	case name == "PSYNC" || name == "SYNC" || name == "REPLCONF" || name == "MONITOR":
		c.ignored = true
	// These are confirmed once for each channel, and in RESP3 by pushes instead of replies.
	case strings.HasSuffix(name, "SUBSCRIBE"):
		return false
	}
	return answered
}

func (c *connection) setName(name []byte) {
	c.ignored, c.caller = c.ignored || bytes.HasPrefix(name, []byte("keyheat")), nil
	if len(name) > 0 {
		c.caller = append(append(c.caller, name...), '@')
	}
	c.caller = c.client.Addr().AppendTo(c.caller)
}

func (side *replySide) receive(data []byte, _ uint32) {
	c := (*connection)(side)
	if c.node == nil {
		c.calls = calls{}
	}
	// After losing sync, assume that a reply begins with the first segment that follows a captured request.
	if c.adrift = c.adrift && c.awaited() == nil; c.adrift || c.node == nil {
		return
	}
	for {
		awaited := c.awaited()
		used, event := c.replies.Parse(data, awaited != nil && awaited.hasParts())
		switch data = data[used:]; {
		case event == resp.Nothing:
			return
		case event == resp.Broken:
			c.goAdrift()
			return
		case awaited == nil || c.replies.Whole.Kind == '>':
		case event == resp.Element:
			c.answerPart(awaited, c.replies.Index, &c.replies.Element)
		default:
			c.answer(awaited, &c.replies.Whole)
		}
	}
}

func (side *replySide) miss(missing int) {
	if c := (*connection)(side); !c.replies.Gap(missing) {
		c.goAdrift()
	}
}
