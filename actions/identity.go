package actions

import (
	"context"
	"fmt"
	"slices"

	"github.com/keyheat/keyheat/actions/journal"
)

// identity distinguishes the target from other servers, whatever address leads to it.
type identity struct {
	journal.Server
	// A promoted replica remembers its former primary's replication ID, and the offset at which it stopped following it.
	formerID     string
	formerOffset int64
}

// identity reads a cluster's node IDs, or else the primary's run ID and replication ID.
func (c *clusterConn) identity(ctx context.Context) (identity, error) {
	n := c.anyLiveNode(ctx)
	if command, denied := deniedCommand(n.err); denied {
		return identity{}, fmt.Errorf("%w. No action is safe without it: grant +%s", n.err, command)
	}
	if n.err != nil {
		return identity{}, n.err
	}
	if ids := slices.Sorted(slices.Values(n.clusterIDs)); len(ids) > 0 {
		const maxIDs = 32
		return identity{Server: journal.Server{Addr: c.target.Addr, IDs: ids[:min(len(ids), maxIDs)]}}, nil
	}
	ids := slices.DeleteFunc([]string{n.info.RunID, n.info.ReplicationID}, func(id string) bool { return id == "" })
	server := journal.Server{Addr: c.target.Addr, IDs: ids, Offset: n.info.Offset}
	return identity{server, n.info.FormerReplicationID, n.info.FormerOffset}, nil
}

// is reports whether this is the server that a change was made on.
func (i identity) is(then journal.Server) bool {
	return slices.ContainsFunc(i.IDs, func(id string) bool { return slices.Contains(then.IDs, id) })
}

// descendsFrom reports whether this is that server, or was at some time its replica.
func (i identity) descendsFrom(then journal.Server) bool {
	return i.is(then) || slices.Contains(then.IDs, i.formerID)
}

// succeeds is like descendsFrom, but excludes a replica that was detached before the change, such as a clone made for staging.
func (i identity) succeeds(then journal.Server) bool {
	return i.is(then) || i.descendsFrom(then) && i.formerOffset > then.Offset
}
