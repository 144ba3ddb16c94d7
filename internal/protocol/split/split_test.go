package split

import (
	"slices"
	"testing"

	"github.com/keyheat/keyheat/internal/redis/slot"
)

// Users' data is under these names, so they can never change.
func TestNamesStayAsTheyAre(t *testing.T) {
	got := append(Shards("fans:{7}", 3), LayoutKey("stock:1001"))
	want := []string{
		"fans:{7}{7}:keyheat-shard:1of3", "fans:{63836}{7}:keyheat-shard:2of3", "fans:{21558}{7}:keyheat-shard:3of3",
		"stock:1001{679}:keyheat-part:layout",
	}
	if !slices.Equal(got, want) || slot.Of(got[3]) != slot.Of("stock:1001") {
		t.Errorf("the names are %q", got)
	}
	if at := ShardOf("123456789", 1000); at != 0xCBF43926%1000 {
		t.Errorf("the member is in part %d", at)
	}
}
