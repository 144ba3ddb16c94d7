package capture

import (
	"bytes"
	"net/netip"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/redis/resp"
	"github.com/keyheat/keyheat/sources/passive"
)

// connection is one client's. It keeps what the server would: its database, its name, and whether it is answered.
type connection struct {
	flows          *flows
	client, server netip.AddrPort
	up, down       stream
	seen           int64

	requests resp.Requests
	replies  resp.Replies
	// adrift is set while the place in the replies is not known.
	adrift bool
	// received is how much of the requests the server has had, as of its latest packet.
	received uint32
	calls    calls

	// The rest is set by the first command. A connection to a back end has no node.
	node            *passive.Node
	backend         string
	address, caller []byte

	db                    int
	fresh, ignored        bool
	repliesOff, skipsNext bool
	// script is the latest that it has run.
	script script
}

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
		own, other, c.received = other, own, s.ack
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

// giveUp counts all that it has, with or without a reply.
func (c *connection) giveUp() {
	c.up.giveUp()
	c.down.giveUp()
	c.goAdrift()
}

func (c *connection) goAdrift() {
	c.settle(c.calls.end())
	c.replies.Reset()
	c.adrift = true
}

// pause is for a time in which its packets are not seen, and are not lost either.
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

func (c *connection) noteLoss() {
	if c.requests.Skipped > 0 && c.node != nil {
		c.flows.ledger.Lose(c.node, c.requests.Skipped)
	}
	c.requests.Skipped = 0
}

func (c *connection) request(r *resp.Request, end uint32, pipelined bool) {
	if c.address == nil {
		if !r.Known {
			// It may prove to be a module's command, whose reply is no other's.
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

// follow takes a command that has no key, and reports whether it gets one reply.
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
	// A replication link runs backwards, and a monitor's is no client's traffic.
	case name == "PSYNC" || name == "SYNC" || name == "REPLCONF" || name == "MONITOR":
		c.ignored = true
	// These get a confirmation for each channel, which in RESP3 is no reply.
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
	// A reply is likeliest to begin where a segment does, once something has been asked.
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
