package sample

import (
	"bytes"
	"slices"
	"strconv"
)

// peerFilter keeps out of a burst the lines without keys that other keyheats cause, since the node's totals leave those out too.
type peerFilter struct {
	// links holds the addresses of the other keyheats' links.
	links map[string]bool
	// burstCommands are how a burst's commands begin. CLIENT LIST TYPE normal does not show the subscribers that send them.
	burstCommands []string
	// findOwn is set until the first line of a timed burst, which is its own WAIT, has given own, the sampling connection's address.
	findOwn bool
	own     string
}

func newPeerFilter(links map[string]bool, g guards) *peerFilter {
	return &peerFilter{links: links, findOwn: g.timed, burstCommands: []string{
		`"WAIT" "999"`, `"WAIT" "0" "1"`, `"RESET"`, `"HELLO" "3" "SETNAME" "` + ClientName, `"SUBSCRIBE" ` + strconv.Quote(g.channel),
	}}
}

// before returns a function that passes every other line to onLine.
func (f *peerFilter) before(onLine func(text []byte, cut int)) func(text []byte, cut int) {
	return func(text []byte, cut int) {
		if !f.isPeers(text) {
			onLine(text, cut)
		}
	}
}

func (f *peerFilter) isPeers(text []byte) bool {
	head, args, _ := bytes.Cut(text, []byte("] "))
	client := head[bytes.LastIndexByte(head, ' ')+1:]
	if f.findOwn {
		f.findOwn = false
		f.own = string(client)
	}
	begins := func(prefix string) bool { return len(args) >= len(prefix) && string(args[:len(prefix)]) == prefix }
	if f.links[string(client)] {
		return begins(`"INFO"`) || begins(`"PUBSUB"`) || begins(`"COMMAND"`) || begins(`"CLUSTER"`)
	}
	return string(client) != f.own && slices.ContainsFunc(f.burstCommands, begins)
}
