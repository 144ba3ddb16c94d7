package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keyheat/keyheat/actions/journal"
)

// identity tells the target from other servers, whatever address leads to it.
type identity struct {
	journal.Server
	// A promoted replica has the history of its former primary, up to an offset.
	formerID     string
	formerOffset int64
}

// identity has a cluster's node ids, or else the primary's run id and replication id.
func (s *site) identity(ctx context.Context) (identity, error) {
	n := s.witness(ctx)
	if refused, ok := errors.AsType[refusal](n.err); ok && refused.forbids() {
		return identity{}, fmt.Errorf("%w. No action is safe without it: grant +%s", refused, strings.ToLower(refused.command))
	} else if n.err != nil {
		return identity{}, n.err
	}
	if ids := slices.Sorted(slices.Values(n.clusterIDs)); len(ids) > 0 {
		const enough = 32
		return identity{Server: journal.Server{Addr: s.target.Addr, IDs: ids[:min(len(ids), enough)]}}, nil
	}
	ids := slices.DeleteFunc([]string{n.info.RunID, n.info.ReplicationID}, func(id string) bool { return id == "" })
	return identity{journal.Server{Addr: s.target.Addr, IDs: ids, Offset: n.info.Offset}, n.info.FormerReplicationID, n.info.FormerOffset}, nil
}

func (i identity) is(then journal.Server) bool {
	return slices.ContainsFunc(i.IDs, func(id string) bool { return slices.Contains(then.IDs, id) })
}

// descendsFrom is true of the server itself, and of one that was ever its replica.
func (i identity) descendsFrom(then journal.Server) bool {
	return i.is(then) || slices.Contains(then.IDs, i.formerID)
}

// succeeds is descendsFrom without the replicas that had left by then, such as a copy made for staging.
func (i identity) succeeds(then journal.Server) bool {
	return i.is(then) || i.descendsFrom(then) && i.formerOffset > then.Offset
}
