// Package clock keeps keyheat's time.
package clock

import "time"

// Tick is how often nodes are polled and snapshots are taken.
const Tick = 250 * time.Millisecond
