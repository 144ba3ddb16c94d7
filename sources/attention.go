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
	// Below these, a lead is chance.
	leastOps, leastCPU = 1000, 0.05
	// crowd is the number of nodes beyond which those that do not stand out are polled half as often.
	crowd = 32
)

// attention spends the polls and samples of a large cluster on the nodes that stand out,
// which keeps keyheat's own CPU in bounds. The zero value is ready.
type attention struct {
	mu    sync.Mutex
	nodes map[string]nodeLoad
	// These are reused from rank to rank.
	allOps, allCPU []float64
}

type nodeLoad struct{ ops, cpu float64 }

// rank records a node's load. It returns the share of its budget to spend, and whether it is just one of a crowd.
func (a *attention) rank(addr string, ops, cpu float64) (share float64, inCrowd bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.nodes == nil {
		a.nodes = map[string]nodeLoad{}
	}
	a.nodes[addr] = nodeLoad{ops, cpu}

	a.allOps, a.allCPU = a.allOps[:0], a.allCPU[:0]
	for _, load := range a.nodes {
		if load.ops >= 1 {
			a.allOps, a.allCPU = append(a.allOps, load.ops), append(a.allCPU, load.cpu)
		}
	}
	switch busy := len(a.allOps); {
	case busy <= closelyWatched:
		return 1, ops < 1 && len(a.nodes) > crowd
	case ops >= leastOps && leads(ops, a.allOps) || cpu >= leastCPU && leads(cpu, a.allCPU):
		return 1, false
	default:
		return max(glance, closelyWatched/float64(busy)), len(a.nodes) > crowd
	}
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
