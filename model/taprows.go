package model

import (
	"cmp"
	"time"

	"github.com/keyheat/keyheat/internal/base/units"
)

// withTapped sets the tap's keys beside the sampled ones.
func (m *Model) withTapped(sampled []candidate, n *node, view *Node, now time.Time, window Window) []candidate {
	counted := m.counted(TapSource, n.tapped.history, view, now, window)
	if counted == nil {
		return sampled
	}
	if view.Ops > 0 {
		view.TapCoverage = counted.coverage
	}
	return counted.over(sampled, func(c, own, _ *candidate) {
		count := &own.count
		if count.requestBytes > 0 && c.Source == TapSource {
			c.Bandwidth = counted.perSecond(count.requestBytes)
		}
		c.TapOps, c.Local, c.Shed = own.Ops, counted.perSecond(count.local), counted.perSecond(count.shed)
		c.MissFraction = ratio(count.misses, count.served()-count.writes)
	})
}

// explainByTap lets the tap stand in for a sample that is missing.
func (m *Model) explainByTap(n *node, view *Node, window Window) {
	if !view.Up {
		return
	} else if m.tap == nil {
		if len(view.Sources) == 0 {
			view.Blind = cmp.Or(view.Blind, "--sources lists none that gives rates")
		}
		return
	}
	sampling := len(view.Sources) > 0 && view.Blind == ""
	view.Sources = append(view.Sources, TapSource)
	switch ops := n.steadyOps(view, window); {
	case sampling:
	case m.tap.Reporting() == 0 && !(view.TapCoverage > 0):
		view.blindOnlyIf("no application reports to the tap")
	case ops >= noticeableOps && view.TapCoverage*view.Ops < ops/2:
		view.blindOnlyIf("the tap covers only " + units.Percent(view.TapCoverage) + " of its commands")
	default:
		view.blindOnlyIf("")
	}
}
