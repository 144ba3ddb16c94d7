package model

import (
	"math"

	"github.com/keyheat/keyheat/internal/base/stats"
)

// shareInterval returns the 95% interval of a key's share of the sample.
//
// The commands of one burst resemble each other, so the sample is worth fewer
// independent ones than it holds. How many follows from the variance between
// bursts, and goes into Wilson's interval (the method of Korn and Graubard).
func shareInterval(key *keyCount, total *sampleTotal) (low, high float64) {
	share := min(key.ops/total.ops, 1)
	squared := total.ops * total.ops

	size := squared / total.commandSquares
	variance := (key.squares - 2*share*key.products + share*share*total.batchSquares) / squared
	batches := squared / total.batchSquares
	if variance > 1e-12 && share < 1 && batches > 1 {
		size = min(size, share*(1-share)/(variance*batches/(batches-1)))
	}
	// The variance is itself uncertain when there are few bursts.
	if batches < 2 {
		size = 1
	} else {
		size = max(size*math.Pow(stats.Normal95/stats.Student95(batches-1), 2), 1)
	}

	low, high = stats.Wilson(share, size)
	if key.batches < 2 {
		// Of the many rare keys, some are bound to be seen once.
		low = 0
	}
	return low, min(high+key.missed/total.ops, 1)
}
