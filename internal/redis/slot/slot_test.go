package slot_test

import (
	"testing"

	"github.com/keyheat/keyheat/internal/redis/slot"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func TestSlotsAreTheServers(t *testing.T) {
	s := testserver.Start(t, "cluster-enabled yes")
	for _, key := range []string{"", "a", "product:1001", "{u1}:feed", "{}{u}", "a{b", "}a{b}{c}", "{{a}}", "\x00\xff{\xfe}"} {
		if want := s.Admin.ClusterKeySlot(t.Context(), key).Val(); int64(slot.Of(key)) != want {
			t.Errorf("%q is in slot %d, want %d", key, slot.Of(key), want)
		}
	}
}
