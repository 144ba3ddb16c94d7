package link

import (
	"testing"
	"time"
)

func TestGreedySpenderStaysUnderTheLimitInAnyMinute(t *testing.T) {
	const limit, step, charge = 0.01, 10 * time.Millisecond, 500 * time.Microsecond
	now := time.Unix(0, 0)
	budget := NewBudget(limit, now)
	// A long rest earns all the credit that there is.
	now = now.Add(time.Hour)
	for range time.Minute / step {
		for budget.Allowance(now) > 0 {
			budget.Charge(charge, now)
		}
		now = now.Add(step)
	}
	if share := budget.Spent().Seconds() / 60; share > limit || share < 0.9*limit {
		t.Errorf("it spent %v of a core", share)
	}
}

func TestOverrunIsRepaidByAPause(t *testing.T) {
	now := time.Unix(0, 0)
	budget := NewBudget(0.01, now)
	budget.Charge(180*time.Millisecond, now)
	pause := budget.Pause(now)
	if pause.Round(time.Second) != 16*time.Second || budget.Allowance(now.Add(pause-time.Second)) > 0 ||
		budget.Allowance(now.Add(pause+time.Second)) == 0 {
		t.Errorf("the pause is %v", pause)
	}
}
