package sample

import "time"

// meter works out what mirroring costs one node. The price list must cover a slow machine, so it is about
// twice too high for most. The meter calibrates it by the time stamps in MONITOR's own lines: a server
// stamps a line before it formats it, so formatting cannot have taken longer than the gap to the next stamp.
type meter struct {
	// Over recent bursts, the lines that came with no pause between them had this price, and took at most this long.
	priced, elapsed float64

	// These are of the present burst, at list prices.
	lines, costliestLine time.Duration
	turns                int
	// chunkPrice is that of the lines since the one with the stamp chunkMicros.
	chunkMicros int64
	chunkPrice  time.Duration
	lastMicros  int64
	lastPrice   time.Duration
}

func (m *meter) beginBurst() {
	const memory = 0.9
	*m = meter{priced: memory * m.priced, elapsed: memory * m.elapsed}
}

// add takes a line's stamp and its list price, and reports whether it begins a new turn of the server's event loop.
func (m *meter) add(micros int64, price time.Duration) (newTurn bool) {
	// Stamps are whole microseconds, so small lines are timed in chunks.
	const shortestChunk = 20 * time.Microsecond
	gap := time.Duration(micros-m.lastMicros) * time.Microsecond
	newTurn = gap >= flushGap+m.lastPrice
	if newTurn {
		m.turns++
	}
	if newTurn || m.chunkPrice >= shortestChunk {
		if took := time.Duration(micros-m.chunkMicros) * time.Microsecond; !newTurn && took > 0 {
			m.priced += m.chunkPrice.Seconds()
			m.elapsed += took.Seconds()
		}
		m.chunkMicros = micros
		m.chunkPrice = 0
	}
	m.chunkPrice += price
	m.lastMicros = micros
	m.lastPrice = price
	m.lines += price
	m.costliestLine = max(m.costliestLine, price)
	return newTurn
}

// discount multiplies the list prices. The gaps include the commands' own time, so it errs on the high side.
func (m *meter) discount() float64 {
	const leastEvidence, lowest = 500e-6, 0.3
	if m.priced < leastEvidence {
		return 1
	}
	return min(max(m.elapsed/m.priced, lowest), 1)
}

// cost is what the present burst's lines have cost the server, with a write to keyheat's socket in each turn.
func (m *meter) cost() time.Duration {
	return time.Duration(float64(m.lines)*m.discount()) + time.Duration(m.turns)*flushCost
}
