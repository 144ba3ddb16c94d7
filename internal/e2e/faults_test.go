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
			deployment := fault.NewDeployment(t)
			keyheat := testtool.Follow(t, deployment.Args...)
			keyheat.Until("it is shown as healthy", deployment.IsHealthy)

			began, before := time.Now(), deployment.Dials()
			shown, end := fault.Begin(deployment)
			first := keyheat.Until("it is shown", shown)
			keyheat.Until("it is still shown", func(s *snapshot.Snapshot) bool { return s.Time.Sub(first.Time) > time.Second && shown(s) })
			end()
			keyheat.Until("it is shown as healthy again", deployment.IsHealthy)

			// Allow about one connection a second for polls or bursts, and a few more for the recovery.
			for i, dials := range deployment.Dials() {
				if took := time.Since(began); float64(dials-before[i]) > 4+1.2*took.Seconds() {
					t.Errorf("%s got %d connections in %v", deployment.Servers[i].Addr, dials-before[i], took)
				}
			}
		})
	}
}
