package link

import "time"

const (
	// aim is the part of the limit that is spent on purpose. Over a minute, the
	// rest covers the debt and the credit below.
	aim = 0.9
	// Sampling stops at a debt that takes this long to repay.
	longestDebt = 4 * time.Second
	// What was left unspent for up to this long may be spent later.
	longestCredit = 2 * time.Second
)

// Budget holds the CPU that keyheat costs one node to a share of a core.
type Budget struct {
	rate    float64
	debt    time.Duration
	spent   time.Duration
	settled time.Time
}

// newBudget returns a budget of limit seconds of CPU a second, over any minute.
func newBudget(limit float64, now time.Time) *Budget {
	return &Budget{rate: aim * limit, settled: now}
}

// Limit is the share of a core that must not be passed.
func (b *Budget) Limit() float64 { return b.rate / aim }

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

// Pace holds a chore to a share of a budget. The zero value is due.
type Pace struct{ next time.Time }

// Due reports whether the chore may run now.
func (p *Pace) Due(b *Budget) bool {
	now := time.Now()
	return !now.Before(p.next) && b.Pause(now) == 0
}

// Run runs the chore, and then rests it for the least time, or for as long as its cost demands.
func (p *Pace) Run(b *Budget, share float64, least time.Duration, chore func()) {
	began, spent := time.Now(), b.Spent()
	chore()
	if p.next.Before(began) {
		p.next = began
	}
	p.next = p.next.Add(max(least, time.Duration(float64(b.Spent()-spent)/(share*b.Limit()))))
}

// Rest puts the chore off for at least that long.
func (p *Pace) Rest(length time.Duration) {
	if next := time.Now().Add(length); next.After(p.next) {
		p.next = next
	}
}
