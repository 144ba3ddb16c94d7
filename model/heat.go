package model

import (
	"slices"

	"github.com/keyheat/keyheat/internal/base/stats"
	"github.com/keyheat/keyheat/model/snapshot"
)

// loadMeasure is one way for a node to be busier than its peers.
type loadMeasure struct {
	name snapshot.OptionalString
	of   func(*snapshot.Node) snapshot.Number
	skew func(*snapshot.Skew) *snapshot.Number
	// idle is the load below which a difference between nodes means nothing.
	idle float64
	// absolute is set if the load is its own heat, with no need to compare it with other nodes.
	absolute bool
}

var loadMeasures = []loadMeasure{
	{
		name: "ops", idle: 1000,
		of:   func(n *snapshot.Node) snapshot.Number { return n.Ops },
		skew: func(s *snapshot.Skew) *snapshot.Number { return &s.Ops },
	},
	{
		name: "CPU", idle: 0.2, absolute: true,
		of:   func(n *snapshot.Node) snapshot.Number { return n.CPU },
		skew: func(s *snapshot.Skew) *snapshot.Number { return &s.CPU },
	},
	{
		name: snapshot.ByBandwidth, idle: 10e6,
		of:   func(n *snapshot.Node) snapshot.Number { return n.NetIn + n.NetOut },
		skew: func(s *snapshot.Skew) *snapshot.Number { return &s.Bandwidth },
	},
}

// fullBarSkew is the skew that fills a heat bar, so an even cluster fills a third.
const fullBarSkew = 3

// measureHeat sets each node's skew and heat.
func measureHeat(nodes []snapshot.Node) {
	for i := range nodes {
		nodes[i].Heat = nodes[i].CPU
		nodes[i].Skew.Worst = snapshot.Unknown()
	}
	for _, measure := range loadMeasures {
		byRole := map[snapshot.Role][]float64{}
		for i := range nodes {
			if load := measure.of(&nodes[i]); load.Known() && nodes[i].Role != snapshot.Proxy {
				byRole[nodes[i].Role] = append(byRole[nodes[i].Role], float64(load))
			}
		}
		// All bars share one scale, set by the busiest role's typical node.
		fullBar := fullBarSkew * measure.idle
		for _, loads := range byRole {
			slices.Sort(loads)
			fullBar = max(fullBar, loads[len(loads)-1], fullBarSkew*loads[(len(loads)-1)/2])
		}
		for i := range nodes {
			measure.compare(&nodes[i], byRole[nodes[i].Role], fullBar)
		}
	}
}

// compare takes the sorted loads of all the nodes that have n's role.
func (m loadMeasure) compare(n *snapshot.Node, loads []float64, fullBar float64) {
	if !m.of(n).Known() || len(loads) < 2 {
		*m.skew(&n.Skew) = snapshot.Unknown()
		return
	}
	load := float64(m.of(n))
	// The floor keeps the ratio finite beside peers that do nothing.
	skew := snapshot.Number(load / max(stats.MedianOfOthers(loads, load), m.idle/100))
	*m.skew(&n.Skew) = skew
	if load >= m.idle && skew > n.Skew.Worst.Or(0) {
		n.Skew.Worst = skew
		n.Skew.WorstOf = m.name
	}
	if !m.absolute {
		n.Heat = max(n.Heat.Or(0), snapshot.Number(load/fullBar))
	}
}
