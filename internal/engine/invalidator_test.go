package engine

import (
	"testing"
	"time"
)

// idleAdapter has only the method that the invalidator calls.
type idleAdapter struct{ Adapter }

func (idleAdapter) KeyChanged(string) {}

func TestOnlyAKeyThatIsStillBusyIsFilledWithoutTracking(t *testing.T) {
	for _, c := range []struct {
		name        string
		quickWrites int
		lastWrite   time.Duration
		want        trackingState
	}{
		{"a SET and its EXPIRE", 1, 0, trackingRequested},
		{"busy", 50, 0, untracked},
		{"busy a while ago", 50, 3 * time.Second, trackingRequested},
	} {
		s := &shared{adapter: idleAdapter{}}
		v, key := newInvalidator(s, newTracker(s)), &Key{Name: "hot"}
		key.rules.Store(&keyRules{cache: &activeRule{stale: time.Hour}})
		state := &key.invalidation
		state.quickWrites = c.quickWrites
		state.lastWrite = Now() - c.lastWrite
		v.noteFill(key)
		state.mu.Lock()
		if state.tracking != c.want {
			t.Errorf("%s: its tracking state is %d, want %d", c.name, state.tracking, c.want)
		}
		state.mu.Unlock()
		key.removed.Store(true)
	}
}
