package sources

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/monitor"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

// maxClientsListed is a limit because CLIENT LIST cannot be paged, and holds the server up for some microseconds a client.
const maxClientsListed = 2000

var clientNamesFeature = link.Feature{Command: "CLIENT LIST", Effect: "callers are known only by address", ACL: "+client|list"}

// clientNames learns the names of a node's clients, since a burst shows only their addresses.
type clientNames struct {
	link     *link.Link
	throttle link.Throttle
	// callers holds every listed connection by its address, with nil for one that has no name.
	callers map[string][]byte
	// outdated is set once a burst has shown a connection that is not listed.
	outdated bool
	listed   time.Time
	prefix   rule.Prefix
}

func callerName(clientName string, host []byte) string {
	const longest = 64
	if clientName == "" {
		return string(host)
	}
	return clientName[:min(len(clientName), longest)] + "@" + string(host)
}

// observe has the clients listed again when another keyheat may have come or gone.
func (c *clientNames) observe(poll model.Poll) {
	const peersLifetime = 10 * time.Second
	othersMonitor := slices.ContainsFunc(poll.Commands, func(calls model.CallCount) bool { return calls.Name == "MONITOR" })
	age := time.Since(c.listed)
	c.outdated = c.outdated || othersMonitor && len(c.link.Peers) == 0 || len(c.link.Peers) > 0 && age > peersLifetime
	if age > 3*peersLifetime {
		// The clients can no longer be listed.
		c.link.Peers = nil
	}
}

func (c *clientNames) read(ctx context.Context, server *info.Info) {
	const budgetShare = 0.05
	now := time.Now()
	if c.callers != nil && !c.outdated || server.Clients > maxClientsListed || !c.throttle.Due(c.link.Budget, now) {
		return
	}
	someHaveNames := false
	c.throttle.Run(c.link.Budget, now, budgetShare, time.Second, func() {
		list := redis.NewStringCmd(ctx, "CLIENT", "LIST", "TYPE", "normal")
		if c.link.Try(ctx, clientNamesFeature, list) {
			someHaveNames = c.parse(list.Val())
		}
	})
	if !someHaveNames {
		c.throttle.Postpone(now.Add(5 * time.Second))
	}
}

func (c *clientNames) parse(list string) (someHaveNames bool) {
	c.callers = map[string][]byte{}
	c.outdated = false
	c.listed = time.Now()
	c.link.Peers = map[string]bool{}
	for line := range strings.Lines(list) {
		addr, name := clientField(line, " addr="), clientField(line, " name=")
		c.callers[addr] = nil
		// The connection that is in the middle of CLIENT LIST, and so holds its arguments, is this keyheat's own.
		isOwn := strings.HasPrefix(clientField(line, " cmd="), "client") && clientField(line, " argv-mem=") != "0"
		if name == link.ClientName && !isOwn {
			c.link.Peers[addr] = true
		}
		if name != "" && !strings.HasPrefix(name, "keyheat") {
			host, _ := monitor.SplitClient([]byte(addr))
			c.callers[addr] = []byte(callerName(name, host))
			someHaveNames = true
		}
	}
	return someHaveNames
}

func clientField(line, label string) string {
	_, rest, _ := strings.Cut(line, label)
	value, _, _ := strings.Cut(rest, " ")
	return value
}

// nameCallers replaces the batch's hosts by the names that are known.
func (c *clientNames) nameCallers(batch *model.Batch) {
	for i := range batch.Accesses {
		access := &batch.Accesses[i]
		caller, listed := c.callers[string(access.Client)]
		// Clients of a unix socket have no port, so no list could tell them apart.
		hasPort := len(access.Caller) < len(access.Client)
		if caller != nil {
			access.Caller = caller
		} else if !listed && hasPort {
			c.outdated = true
		}
	}
}

// dropPeers removes other keyheats' probes and reads of the rules from the batch.
// They still count among its commands, as they do in INFO's totals.
func (c *clientNames) dropPeers(batch *model.Batch) {
	batch.Accesses = slices.DeleteFunc(batch.Accesses, func(access model.Access) bool {
		if c.link.Peers[string(access.Client)] {
			return true
		}
		if access.Command != "HGET" && access.Command != "HSCAN" && access.Command != "TYPE" {
			return false
		}
		// Until its connection is listed, a keyheat is known by the keys that it reads.
		_, listed := c.callers[string(access.Client)]
		return !listed && c.prefix.Owns(string(access.Key))
	})
}
