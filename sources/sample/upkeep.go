package sample

import (
	"time"

	"github.com/keyheat/keyheat/sources/link"
)

// upkeep is the share of a core that goes on all but bursts: polls and probes.
// If bursts did not leave room for it, the budget would always be in debt.
type upkeep struct {
	share float64
	// accounted is the part of the budget's spending that has been seen, or was bursts'.
	accounted time.Duration
	observed  time.Time
}

func (u *upkeep) observe(budget *link.Budget, now time.Time) {
	const usual, memory = 0.2, 0.75
	if u.observed.IsZero() {
		u.share = usual * budget.Limit()
	} else {
		latest := (budget.Spent() - u.accounted).Seconds() / now.Sub(u.observed).Seconds()
		u.share = memory*u.share + (1-memory)*latest
	}
	u.accounted, u.observed = budget.Spent(), now
}

// leaves returns the part of an allowance that bursts may have.
func (u *upkeep) leaves(allowance float64) float64 { return max(allowance-u.share, allowance/4) }
