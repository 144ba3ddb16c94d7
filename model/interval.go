package model

import "math"

// shareInterval returns the 95% interval of a key's share of the sample.
//
// The commands of one burst resemble each other, so the sample is worth fewer
// independent ones than it holds. How many follows from the variance between
// bursts, and goes into Wilson's interval (the method of Korn and Graubard).
func shareInterval(key *keyCount, total sampleTotal) (low, high float64) {
	share := min(key.ops/total.ops, 1)
	squared := total.ops * total.ops

	size := squared / total.lineSquares
	variance := (key.squares - 2*share*key.products + share*share*total.batchSquares) / squared
	batches := squared / total.batchSquares
	if variance > 1e-12 && share < 1 && batches > 1 {
		size = min(size, share*(1-share)/(variance*batches/(batches-1)))
	}
	// The variance is itself uncertain when there are few bursts.
	if batches < 2 {
		size = 1
	} else {
		size = max(size*math.Pow(normal95/student95(batches-1), 2), 1)
	}

	low, high = wilson(share, size)
	if key.batches < 2 {
		// Of the many rare keys, some are bound to be seen once.
		low = 0
	}
	return low, min(high+key.missed/total.ops, 1)
}

const normal95 = 1.96

// student95 approximates the 97.5% quantile of Student's t to within 3%.
func student95(freedom float64) float64 {
	return normal95 + 2.4/freedom + 1.8/(freedom*freedom) + 6.5/math.Pow(freedom, 4)
}

// wilson is Wilson's score interval, with the continuity correction.
func wilson(share, size float64) (low, high float64) {
	bound := func(p, sign float64) float64 {
		const z2 = normal95 * normal95
		spread := normal95 * math.Sqrt(p*(1-p)/size+z2/(4*size*size))
		return (p + z2/(2*size) + sign*spread) / (1 + z2/size)
	}
	low = bound(max(share-0.5/size, 0), -1)
	high = bound(min(share+0.5/size, 1), +1)
	return min(max(low, 0), share), max(min(high, 1), share)
}
