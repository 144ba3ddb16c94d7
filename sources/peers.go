package sources

import (
	"maps"
	"strings"
	"time"

	"github.com/keyheat/keyheat/sources/link"
)

// peerTraffic is the part that other keyheats have in a node's cumulative counters.
//
// A server does not count commands by client, so this holds only commands without keys, only while
// CLIENT LIST shows another keyheat, and only as many as a keyheat sends. More than that is somebody else's.
type peerTraffic struct {
	// calls counts by a command's first word in lower case.
	calls            map[string]int64
	commands, netOut int64
}

// statisticsCommands are those with which a keyheat reads a node's statistics and logs.
var statisticsCommands = []string{"info", "pubsub", "slowlog", "commandlog", "cluster", "client", "command", "hotkeys"}

// callsPerBurst is how often one burst sends each command.
var callsPerBurst = map[string]int64{"monitor": 1, "wait": 2, "reset": 1, "quit": 1, "hello": 1, "subscribe": 1}

// observe adds what the peers sent between two polls.
func (t *peerTraffic) observe(before, now counters, peers int64) {
	const burstsPerSecond, statisticsPerSecond, statisticsAtOnce = 20, 8, 6
	if peers == 0 {
		return
	}
	if t.calls == nil {
		t.calls = map[string]int64{}
	}
	elapsed, others := now.time.Sub(before.time), now.othersCallsSince(before)
	perPeer := func(perSecond int64) int64 { return peers * perSecond * int64(elapsed) / int64(time.Second) }
	take := func(name string, most int64) int64 {
		count := min(max(others[name], 0), most)
		t.calls[name] += count
		t.commands += count
		return count
	}
	// A burst that was running at the earlier poll has ended since.
	bursts := min(max(others["monitor"], 0), perPeer(burstsPerSecond)) + peers
	for name, calls := range callsPerBurst {
		take(name, bursts*calls)
	}
	for _, name := range statisticsCommands {
		count := take(name, peers*statisticsAtOnce+perPeer(statisticsPerSecond))
		if name == "info" {
			// A poll is two INFO commands.
			t.netOut += count * now.replyBytes / 2
		}
	}
}

// addTo returns own with the peers' traffic added.
func (t *peerTraffic) addTo(own link.Own) link.Own {
	own.Commands += t.commands
	own.NetOut += t.netOut
	own.Calls = maps.Clone(own.Calls)
	for name, count := range t.calls {
		own.Calls[name] += count
	}
	return own
}

// othersCallsSince counts the calls that did not come from this keyheat, by a command's first word.
func (c counters) othersCallsSince(before counters) map[string]int64 {
	calls := map[string]int64{}
	for name, count := range c.server.Calls {
		command, _, _ := strings.Cut(name, "|")
		calls[command] += count - before.server.Calls[name]
	}
	for command := range calls {
		calls[command] -= c.linkCalls[command] - before.linkCalls[command]
	}
	return calls
}
