package model

import (
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/model/snapshot"
)

// ruleStatuses lists the rules that have not expired. The diagnosis adds their effects.
func ruleStatuses(rules []snapshot.ActiveRule, tap *snapshot.Tap, now time.Time) []snapshot.RuleStatus {
	statuses := []snapshot.RuleStatus{}
	for _, r := range rules {
		if !now.Before(r.Expires) {
			continue
		}
		// The tap is fresher than a status poll, so it is preferred if it hears from as many instances.
		if tap != nil && r.Kind != rule.Kept && snapshot.Number(tap.Reporting()) >= max(r.Instances.Or(0), 1) {
			r.Instances = snapshot.Number(tap.Reporting())
			r.Following = 0
			for i := range tap.Instances {
				if instance := &tap.Instances[i]; !instance.Silent && slices.Contains(instance.Rules, r.Rev) {
					r.Following++
				}
			}
		}
		statuses = append(statuses, snapshot.RuleStatus{ActiveRule: r, KeyOps: snapshot.Unknown(), NodeOps: snapshot.Unknown()})
	}
	return statuses
}
