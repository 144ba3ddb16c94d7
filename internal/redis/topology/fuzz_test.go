package topology

import (
	"fmt"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/target"
)

func FuzzClusterNodes(f *testing.F) {
	f.Add("a 10.0.0.1:7001@17001,name myself,master - 0 0 1 connected 0-16383 [93->-b]\nb :0@0 slave,noaddr a 0 0 1 disconnected\n")
	f.Add("\x1b \x1b master - 0 0 1 connected 9-1 99999999999999999999 5-\n")
	f.Fuzz(func(t *testing.T, text string) {
		topo := &Topology{target: &target.Target{Addr: "cache:7001"}, kind: Cluster, entries: map[string]*entry{}}
		topo.ObserveClusterNodes(topo.target.Addr, text, time.Now())
		_, members := topo.Members()
		if shown := fmt.Sprint(members, topo.PrimaryOf("key"), topo.Primaries(), topo.SlotOwners()); escape.Text(shown) != shown {
			t.Errorf("%q could reach a terminal", shown)
		}
	})
}
