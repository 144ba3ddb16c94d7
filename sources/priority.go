package sources

import (
	"slices"
	"sync"
)

const (
	// fullyWatched is how many nodes get their whole budget, whatever their load.
	fullyWatched = 8
	// minimumShare is the least share of its budget that any other node gets.
	minimumShare = 0.15
	// busierThanPeers is the load, over the median, that earns a node its whole budget.
	busierThanPeers = 1.3
	// Below these loads, a difference between nodes is chance.
	leastOps, leastCPU = 1000, 0.05
	// largeCluster is the number of nodes beyond which those that do not stand out have low priority.
	largeCluster = 32
)

// priorities spends the polls and samples of a large cluster on the nodes that stand out,
// which keeps keyheat's own CPU in bounds. The zero value is ready, and safe for concurrent use.
type priorities struct {
	mu    sync.Mutex
	nodes map[string]nodeLoad
	// These are reused from call to call.
	allOps, allCPU []float64
}

type nodeLoad struct{ ops, cpu float64 }

// update records a node's load. It returns the share of its budget to spend, and whether it has low priority.
func (p *priorities) update(addr string, ops, cpu float64) (share float64, low bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.nodes == nil {
		p.nodes = map[string]nodeLoad{}
	}
	p.nodes[addr] = nodeLoad{ops, cpu}

	p.allOps = p.allOps[:0]
	p.allCPU = p.allCPU[:0]
	for _, load := range p.nodes {
		if load.ops >= 1 {
			p.allOps = append(p.allOps, load.ops)
			p.allCPU = append(p.allCPU, load.cpu)
		}
	}
	busy, large := len(p.allOps), len(p.nodes) > largeCluster
	switch {
	case busy <= fullyWatched:
		return 1, large && ops < 1
	case ops >= leastOps && standsOut(ops, p.allOps) || cpu >= leastCPU && standsOut(cpu, p.allCPU):
		return 1, false
	}
	return max(minimumShare, fullyWatched/float64(busy)), large
}

// standsOut sorts all, and reports whether own is among the highest and well above the median.
func standsOut(own float64, all []float64) bool {
	slices.Sort(all)
	return own >= all[len(all)-fullyWatched] && own > busierThanPeers*all[len(all)/2]
}

func (p *priorities) forget(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.nodes, addr)
}
