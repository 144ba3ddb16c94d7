package sources

import (
	"strconv"
	"testing"
)

func TestLargeClusterSpendsOnTheNodesThatStandOut(t *testing.T) {
	var a attention
	for node := range 100 {
		if share, inCrowd := a.rank(strconv.Itoa(node), 1000, 0.1); node < closelyWatched && share != 1 || inCrowd != (node >= crowd) {
			t.Fatalf("one of %d nodes gets %v, and %v", node+1, share, inCrowd)
		}
	}
	for _, c := range []struct{ ops, cpu, share float64 }{{1100, 0.1, glance}, {5000, 0.1, 1}, {1000, 0.9, 1}} {
		if share, inCrowd := a.rank("0", c.ops, c.cpu); share != c.share || inCrowd != (share < 1) {
			t.Errorf("%+v gets %v, and %v", c, share, inCrowd)
		}
	}
}
