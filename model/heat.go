package model

import "slices"

// load is one way for a node to be busier than its peers.
type load struct {
	name OptionalString
	of   func(*Node) Number
	skew func(*Node) *Number
	// idle is the floor below which a difference between nodes means nothing.
	idle Number
}

// ByBandwidth is a skew's WorstOf if its node stands out most by its bytes.
const ByBandwidth OptionalString = "bandwidth"

var loads = []load{
	{"ops", func(n *Node) Number { return n.Ops }, func(n *Node) *Number { return &n.Skew.Ops }, 1000},
	{"CPU", func(n *Node) Number { return n.CPU }, func(n *Node) *Number { return &n.Skew.CPU }, 0.2},
	{ByBandwidth, func(n *Node) Number { return n.NetIn + n.NetOut }, func(n *Node) *Number { return &n.Skew.Bandwidth }, 10e6},
}

// fullBarSkew is the skew that fills a bar. An even cluster fills a third.
const fullBarSkew = 3

// measureHeat sets each node's skew and heat.
func measureHeat(nodes []Node) {
	for i := range nodes {
		nodes[i].Heat, nodes[i].Skew.Worst = nodes[i].CPU, Unknown()
	}
	for _, l := range loads {
		byRole := map[Role][]Number{}
		var highest Number
		for i := range nodes {
			if value := l.of(&nodes[i]); value.Known() && nodes[i].Role != Proxy {
				byRole[nodes[i].Role] = append(byRole[nodes[i].Role], value)
				highest = max(highest, value)
			}
		}
		for _, values := range byRole {
			slices.Sort(values)
		}
		// One scale for all bars, set by the busiest role's typical node.
		fullBar := max(highest, fullBarSkew*l.idle)
		for _, values := range byRole {
			fullBar = max(fullBar, fullBarSkew*values[(len(values)-1)/2])
		}
		for i := range nodes {
			l.compare(&nodes[i], byRole[nodes[i].Role], fullBar)
		}
	}
}

func (l load) compare(n *Node, ofItsRole []Number, fullBar Number) {
	value := l.of(n)
	if !value.Known() || len(ofItsRole) < 2 {
		*l.skew(n) = Unknown()
		return
	}
	// The floor keeps the ratio finite beside peers that do nothing.
	skew := value / max(medianOfOthers(ofItsRole, value), l.idle/100)
	*l.skew(n) = skew
	if value >= l.idle && skew > n.Skew.Worst.Or(0) {
		n.Skew.Worst, n.Skew.WorstOf = skew, l.name
	}
	if l.name != "CPU" {
		n.Heat = max(n.Heat.Or(0), value/fullBar)
	}
}

// medianOfOthers returns the median of sorted without one instance of own.
func medianOfOthers(sorted []Number, own Number) Number {
	skip, _ := slices.BinarySearch(sorted, own)
	other := func(i int) Number {
		if i >= skip {
			i++
		}
		return sorted[i]
	}
	count := len(sorted) - 1
	return (other((count-1)/2) + other(count/2)) / 2
}
