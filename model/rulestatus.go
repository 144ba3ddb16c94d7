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
		if r.Kind != rule.Kept && tapKnowsFollowers(tap, &r) {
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

// tapKnowsFollowers reports whether the tap can stand in for the last status poll, which is older.
// It must hear from as many instances, and their lines list only their newest rules.
func tapKnowsFollowers(tap *snapshot.Tap, r *snapshot.ActiveRule) bool {
	if tap == nil || snapshot.Number(tap.Reporting()) < max(r.Instances.Or(0), 1) {
		return false
	}
	return !slices.ContainsFunc(tap.Instances, func(instance snapshot.Instance) bool {
		return !instance.Silent && r.Rev < instance.ListsRulesFrom
	})
}
