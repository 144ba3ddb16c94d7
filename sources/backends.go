package sources

import (
	"context"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/passive"
)

// unreachedBackends holds a proxy's backends that have never answered keyheat.
// The zero value is ready, and safe for concurrent use.
type unreachedBackends struct {
	mu       sync.Mutex
	problems map[string]string
	// inProxyStats holds those that the proxy's statistics show to be connected.
	inProxyStats map[string]bool
}

// setProblem records why a backend cannot be reached, or with "" that it has answered.
// It reports whether the proxy's statistics stand in for the backend's own.
func (u *unreachedBackends) setProblem(addr, problem string) (inProxyStats bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.problems == nil {
		u.problems = map[string]string{}
		u.inProxyStats = map[string]bool{}
	}
	u.problems[addr] = problem
	return u.inProxyStats[addr]
}

// useProxyStats returns why keyheat cannot reach a backend that the proxy is connected to.
// It returns "" if the proxy's statistics should not stand in for that backend.
func (u *unreachedBackends) useProxyStats(addr string, connected bool) (problem string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.problems[addr] == "" {
		return ""
	}
	u.inProxyStats[addr] = connected
	if !connected {
		return ""
	}
	return u.problems[addr]
}

// keyLocator asks one backend whether it holds the keys that are busiest on its proxy.
type keyLocator struct {
	link     *link.Link
	model    *model.Model
	backends *passive.BackendMap // nil unless there is a proxy
	throttle link.Throttle
}

func (k *keyLocator) locate(ctx context.Context, server *info.Info) {
	const budgetShare = 0.05
	l, now := k.link, time.Now()
	if k.backends == nil || server.IsReplica || !k.throttle.Due(l.Budget, now) {
		return
	}
	var requests []link.Request
	for _, name := range k.backends.Tracked() {
		requests = append(requests, l.ExistsRequest(ctx, name, func(exists bool) {
			if k.backends.RecordAnswer(name, l.Addr, exists) {
				k.model.MovePassiveKey(snapshot.Key{Raw: snapshot.RawName(name), Node: l.Target.Addr}, l.Addr)
			}
		}))
	}
	if len(requests) == 0 {
		return
	}
	k.throttle.Run(l.Budget, now, budgetShare, clock.Tick, func() {
		if l.UseDatabase(ctx, server, 0) {
			l.Pipeline(ctx, requests)
		}
	})
}
