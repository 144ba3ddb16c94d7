package sources

import (
	"slices"
	"sync"
)

const (
	// closelyWatched is how many nodes get their whole budget whatever their load.
	closelyWatched = 8
	// glance is the share of its budget that any other node gets.
	glance = 0.15
	// standsOut is the load, over the median, that earns a close watch.
	standsOut = 1.3
)

// attention spends the samples of a large cluster on the nodes that stand out,
// which keeps keyheat's own CPU in bounds. The zero value is ready.
type attention struct {
	mu    sync.Mutex
	nodes map[string]nodeLoad
}

type nodeLoad struct{ ops, cpu float64 }

// rank records a node's load, and returns the share of its budget to spend.
func (a *attention) rank(addr string, ops, cpu float64) float64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.nodes == nil {
		a.nodes = map[string]nodeLoad{}
	}
	a.nodes[addr] = nodeLoad{ops, cpu}

	var allOps, allCPU []float64
	for _, load := range a.nodes {
		if load.ops >= 1 {
			allOps, allCPU = append(allOps, load.ops), append(allCPU, load.cpu)
		}
	}
	if len(allOps) <= closelyWatched || leads(ops, allOps) || leads(cpu, allCPU) {
		return 1
	}
	return max(glance, closelyWatched/float64(len(allOps)))
}

func leads(own float64, all []float64) bool {
	slices.Sort(all)
	return own >= all[len(all)-closelyWatched] && own > standsOut*all[len(all)/2]
}

func (a *attention) forget(addr string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.nodes, addr)
}
