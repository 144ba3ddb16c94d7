package flight

import "testing"

func TestOnlyTheLatestFlightStoresItsResult(t *testing.T) {
	var (
		g      Group[string, int]
		stored []int
	)
	join := func(generation int) (*Flight[int], bool) {
		return g.Join("key", func(v int) bool { return v == generation }, func(*Flight[int]) int { return generation })
	}
	complete := func(f *Flight[int]) { g.Complete("key", f, func() { stored = append(stored, f.Value) }) }

	old, leads := join(1)
	if same, alsoLeads := join(1); !leads || alsoLeads || same != old {
		t.Fatal("two callers did not share a flight")
	}
	newer, leads := join(2)
	if !leads || old.IsDone() {
		t.Fatal("a caller joined a flight that it had passed over")
	}
	complete(newer)
	complete(old)
	if len(stored) != 1 || stored[0] != 2 || !old.IsDone() {
		t.Errorf("%v were stored", stored)
	}
	if _, leads := join(2); !leads {
		t.Error("a caller joined a flight that was complete")
	}
}
