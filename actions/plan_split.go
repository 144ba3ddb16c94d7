package actions

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Split spreads a number, a set or a hash over several keys, which are called its parts.
const Split Action = "split"

var splitRemedy = Remedy{
	Action:   Split,
	Help:     "Spread a counter, a stock figure, a set or a hash over several keys",
	Settings: []*Setting{partsSetting},
	defaults: Settings{Count: 8},
	plan:     planSplit,
}

func planSplit(ctx context.Context, p *planner, k *targetKey) error {
	p.plan.Title = fmt.Sprintf("Split %s into %d parts", keyText(k.name), p.request.Count)
	p.plan.addPrecondition("the key's type is %s", k.keyType)
	if k.keyType == "set" || k.keyType == "hash" {
		return planCollectionSplit(ctx, p, k)
	}
	return planNumberSplit(ctx, p, k)
}

func refuseExpiringKey(plan *planBuilder, k *targetKey) {
	plan.addGuard(Refusal, "expiring-key", "Remove its expiry first (t), if it can do without.",
		"%s expires, and its parts would not.", keyText(k.name))
}

// guardPartNodes refuses the plan at the first name whose node is not safe for it. Unlike a copy, a part holds the only record of its data.
func guardPartNodes(ctx context.Context, p *planner, names []string) {
	for _, name := range names {
		n := p.conn.primaryOf(ctx, name)
		switch {
		case n.err != nil:
			p.plan.refuseUnanswering(n)
		case n.isMigrating(name):
			p.plan.refuseMigrating(name)
		case strings.HasPrefix(n.info.EvictionPolicy, "allkeys"):
			p.plan.addGuard(Refusal, "evicting-policy", "Merge its increments (m).",
				"%s has the policy %s, and could evict a part.", n.addr, n.info.EvictionPolicy)
		default:
			continue
		}
		return
	}
}

// addPartsLine says how many parts each node gets.
func addPartsLine(p *planner, names []string) {
	counts := map[string]int{}
	for _, name := range names {
		counts[p.conn.topology.PrimaryOf(name)]++
	}
	var places []string
	for _, addr := range slices.Sorted(maps.Keys(counts)) {
		places = append(places, fmt.Sprintf("%d on %s", counts[addr], addr))
	}
	p.plan.addLine("parts", "%s", listText(places))
}

func toBytes(names []string) (all [][]byte) {
	for _, name := range names {
		all = append(all, []byte(name))
	}
	return all
}

func toStrings(names [][]byte) (all []string) {
	for _, name := range names {
		all = append(all, string(name))
	}
	return all
}
