package sources

import (
	"strconv"
	"testing"
)

func TestLargeClusterSpendsOnTheNodesThatStandOut(t *testing.T) {
	var a attention
	for node := range 100 {
		if share := a.rank(strconv.Itoa(node), 1000, 0.1); node < closelyWatched && share != 1 {
			t.Fatalf("one of %d nodes gets %v", node+1, share)
		}
	}
	if plain, busy, slow := a.rank("0", 1100, 0.1), a.rank("1", 5000, 0.1), a.rank("2", 1000, 0.9); plain != glance || busy != 1 || slow != 1 {
		t.Errorf("the shares are %v, %v and %v", plain, busy, slow)
	}
}
