package link

import "time"

// This is what keyheat's own commands cost a server. On an idle server they are the
// whole cost, which docs/internals/figures.md sets beside the measured one.
const (
	commandCost   = 4 * time.Microsecond
	replyByteCost = 30 * time.Nanosecond
)

// wakeCost is the price of one round trip. A busy server is awake anyway, and
// its caches are warm.
func wakeCost(cpu float64) time.Duration {
	const asleep, awake, awakeFrom = 120 * time.Microsecond, 30 * time.Microsecond, 0.2
	if !(cpu > 0) { // an unknown load counts as none
		return asleep
	}
	return asleep - time.Duration(float64(asleep-awake)*min(cpu/awakeFrom, 1))
}

func dialCost(tls bool) time.Duration {
	if tls {
		return 3 * time.Millisecond
	}
	return 200 * time.Microsecond
}
