package link

import "time"

const (
	// plannedShare is the part of the limit that is spent on purpose. Over a
	// minute, the rest covers the debt and the credit below.
	plannedShare = 0.9
	// Spending stops at a debt that takes this long to repay.
	longestDebt = 4 * time.Second
	// What was left unspent for up to this long may be spent later.
	longestCredit = 2 * time.Second
)

// Budget holds the CPU that keyheat costs one node to a share of a core. It is told the time, and never reads it.
type Budget struct {
	rate    float64
	debt    time.Duration
	spent   time.Duration
	settled time.Time
}

// NewBudget returns a budget of limit seconds of CPU a second, over any minute.
func NewBudget(limit float64, now time.Time) *Budget {
	return &Budget{rate: plannedShare * limit, settled: now}
}

// Limit is the share of a core that must not be passed.
func (b *Budget) Limit() float64 { return b.rate / plannedShare }

// Spent is the total so far.
func (b *Budget) Spent() time.Duration { return b.spent }

// Charge records a cost.
func (b *Budget) Charge(cost time.Duration, now time.Time) {
	b.settle(now)
	b.debt += cost
	b.spent += cost
}

// Allowance is the share of a core that may be spent now. It shrinks as debt
// grows, and is zero while an overrun is repaid.
func (b *Budget) Allowance(now time.Time) float64 {
	b.settle(now)
	owed := float64(b.debt) / float64(b.earnedIn(longestDebt))
	if owed >= 1 {
		return 0
	}
	return b.rate * (1 - 0.75*owed)
}

// Pause is how long the allowance will stay zero if nothing more is spent.
func (b *Budget) Pause(now time.Time) time.Duration {
	b.settle(now)
	return max(time.Duration(float64(b.debt)/b.rate)-longestDebt, 0)
}

func (b *Budget) settle(now time.Time) {
	b.debt = max(b.debt-b.earnedIn(now.Sub(b.settled)), -b.earnedIn(longestCredit))
	b.settled = now
}

func (b *Budget) earnedIn(d time.Duration) time.Duration { return time.Duration(b.rate * float64(d)) }

// Throttle holds a recurring job to a share of a budget. The zero value is due.
type Throttle struct{ next time.Time }

// Due reports whether the job may run now.
func (t *Throttle) Due(b *Budget, now time.Time) bool {
	return !now.Before(t.next) && b.Pause(now) == 0
}

// Run runs the job, and then puts it off for minInterval, or for longer if its cost is more than its share allows.
func (t *Throttle) Run(b *Budget, now time.Time, share float64, minInterval time.Duration, job func()) {
	spent := b.Spent()
	job()
	t.Postpone(now)
	t.next = t.next.Add(max(minInterval, time.Duration(float64(b.Spent()-spent)/(share*b.Limit()))))
}

// Postpone puts the job off until at least the given time.
func (t *Throttle) Postpone(until time.Time) {
	if until.After(t.next) {
		t.next = until
	}
}
