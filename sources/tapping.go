package sources

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/redis/topology"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/passive"
)

// locator places the counts of the tap and of a log. Until the target has said what it is part
// of, which a server in trouble may not for long, they all belong to it.
type locator struct {
	seed   string
	roster atomic.Pointer[topology.Topology]
	behind *passive.BackendMap // nil unless a proxy's back ends are known
}

func (l *locator) Identify(addr, runID string) (node string, foreign bool) {
	// To an application, a proxy is its server.
	if roster := l.roster.Load(); roster != nil && (l.behind == nil || addr != l.seed) {
		return roster.Identify(addr, runID)
	}
	return "", false
}

func (l *locator) PrimaryOf(key string) string {
	if l.behind != nil {
		return cmp.Or(l.behind.Of([]byte(key)), l.seed)
	}
	if roster := l.roster.Load(); roster != nil {
		return roster.PrimaryOf(key)
	}
	return l.seed
}

var tapFeature = link.Feature{Command: "SUBSCRIBE", Effect: "the tap hears nothing", ACL: "+subscribe &keyheat:*"}

// listenOverPubSub tries the primaries in turn. In a cluster each gets every line.
func (f *fleet) listenOverPubSub(ctx context.Context) {
	for turn := 0; ; turn++ {
		wait := retryFaulty
		if primaries := f.roster.Primaries(); len(primaries) > 0 {
			options := f.target.ClientOptions(primaries[turn%len(primaries)], f.target.Login)
			client := redis.NewClient(options)
			if err := f.tap.Listen(ctx, client); target.Forbidden(err) {
				limit := tapFeature.Degradation(err)
				f.tap.SetError(limit.Effect + ": " + limit.Fix)
				wait = time.Minute
			}
			_ = client.Close()
		}
		if !sleepUntil(ctx, time.Now().Add(wait)) {
			return
		}
	}
}
