package sources

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/monitor"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/link"
)

const (
	namesShare = 0.05
	// CLIENT LIST cannot be paged, and holds the server up for some microseconds a client.
	mostClientsListed = 2000
	longestClientName = 64
)

var namesFeature = link.Feature{Command: "CLIENT LIST", Effect: "callers are known only by address", ACL: "+client|list"}

// nameReader learns clients' names, since a burst shows only their addresses.
type nameReader struct {
	link *link.Link
	pace link.Pace
	// callers holds every listed connection, with nil for one that has no name.
	callers map[string][]byte
	// stranger is set once a burst has shown a connection that is not listed.
	stranger bool
}

func callerName(name string, host []byte) string {
	if name == "" {
		return string(host)
	}
	return name[:min(len(name), longestClientName)] + "@" + string(host)
}

func (r *nameReader) read(ctx context.Context, server *info.Info) {
	if r.callers != nil && !r.stranger || server.Clients > mostClientsListed || !r.pace.Due(r.link.Budget) {
		return
	}
	list, named := redis.NewStringCmd(ctx, "CLIENT", "LIST", "TYPE", "normal"), false
	r.pace.Run(r.link.Budget, namesShare, time.Second, func() {
		if !r.link.Try(ctx, namesFeature, list) {
			return
		}
		r.callers, r.stranger = map[string][]byte{}, false
		for line := range strings.Lines(list.Val()) {
			addr, name := clientField(line, " addr="), clientField(line, " name=")
			r.callers[addr] = nil
			if host, _ := monitor.SplitClient([]byte(addr)); name != "" && !strings.HasPrefix(name, "keyheat") {
				r.callers[addr], named = []byte(callerName(name, host)), true
			}
		}
	})
	if !named {
		r.pace.Rest(5 * time.Second)
	}
}

func clientField(line, name string) string {
	_, rest, _ := strings.Cut(line, name)
	value, _, _ := strings.Cut(rest, " ")
	return value
}

// apply names the batch's callers. Clients of a unix socket cannot be told apart.
func (r *nameReader) apply(batch *model.Batch) {
	for i := range batch.Accesses {
		access := &batch.Accesses[i]
		if caller, listed := r.callers[string(access.Client)]; caller != nil {
			access.Caller = caller
		} else if !listed && len(access.Caller) < len(access.Client) {
			r.stranger = true
		}
	}
}
