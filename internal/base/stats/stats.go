// Package stats has the textbook statistics that keyheat's estimates use.
package stats

import (
	"math"
	"slices"
)

// Normal95 is the number of standard deviations that hold 95% of a normal distribution.
const Normal95 = 1.96

// Student95 approximates the 97.5% quantile of Student's t to within 3%.
func Student95(degreesOfFreedom float64) float64 {
	n := degreesOfFreedom
	return Normal95 + 2.4/n + 1.8/(n*n) + 6.5/(n*n*n*n)
}

// Wilson returns the 95% score interval of a share in a sample of the given size, with the continuity correction.
func Wilson(share, size float64) (low, high float64) {
	bound := func(p, sign float64) float64 {
		const z2 = Normal95 * Normal95
		spread := Normal95 * math.Sqrt(p*(1-p)/size+z2/(4*size*size))
		return (p + z2/(2*size) + sign*spread) / (1 + z2/size)
	}
	low = bound(max(share-0.5/size, 0), -1)
	high = bound(min(share+0.5/size, 1), +1)
	return min(max(low, 0), share), max(min(high, 1), share)
}

// MedianOfOthers returns the median of two or more sorted values, without one instance of own.
func MedianOfOthers(sorted []float64, own float64) float64 {
	skip, _ := slices.BinarySearch(sorted, own)
	other := func(i int) float64 {
		if i >= skip {
			i++
		}
		return sorted[i]
	}
	count := len(sorted) - 1
	return (other((count-1)/2) + other(count/2)) / 2
}
