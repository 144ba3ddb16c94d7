package sources

import (
	"cmp"
	"sync/atomic"

	"github.com/keyheat/keyheat/internal/redis/topology"
	"github.com/keyheat/keyheat/sources/passive"
)

// nodeFinder says which node a count from the tap or a log belongs to. Until the topology is
// known, which with a struggling server may take long, every count belongs to the seed.
type nodeFinder struct {
	seed     string
	topology atomic.Pointer[topology.Topology]
	backends *passive.BackendMap // nil unless a proxy's backends are known
}

// Identify returns the node that an application knows by this address or run ID, or "" if there is none.
// foreign is set if the application talks to another Redis altogether.
func (f *nodeFinder) Identify(addr, runID string) (node string, foreign bool) {
	known := f.topology.Load()
	// To an application, a proxy is its server, so its address says nothing about the backend.
	if known == nil || f.backends != nil && addr == f.seed {
		return "", false
	}
	return known.Identify(addr, runID)
}

// PrimaryOf returns the node that holds a key.
func (f *nodeFinder) PrimaryOf(key string) string {
	if f.backends != nil {
		return cmp.Or(f.backends.Of([]byte(key)), f.seed)
	}
	if known := f.topology.Load(); known != nil {
		return known.PrimaryOf(key)
	}
	return f.seed
}
