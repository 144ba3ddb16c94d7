package e2e

import (
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testfault"
	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

func TestEachFaultIsShownAndRecoveredFromWithNoStormOfConnections(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, fault := range testfault.Faults {
		t.Run(fault.Name, func(t *testing.T) {
			t.Parallel()
			site := fault.NewDeployment(t)
			keyheat := testtool.Follow(t, site.Args...)
			keyheat.Until("all is right", site.IsRight)

			began, before := time.Now(), site.Dials()
			shown, end := fault.Begin(site)
			first := keyheat.Until("it is shown", shown)
			keyheat.Until("it is still shown", func(s *snapshot.Snapshot) bool { return s.Time.Sub(first.Time) > time.Second && shown(s) })
			end()
			keyheat.Until("all is right again", site.IsRight)

			// One a second for the polls or the bursts, and a few to begin again.
			for i, dials := range site.Dials() {
				if took := time.Since(began); float64(dials-before[i]) > 4+1.2*took.Seconds() {
					t.Errorf("%s got %d connections in %v", site.Servers[i].Addr, dials-before[i], took)
				}
			}
		})
	}
}
