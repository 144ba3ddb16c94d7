package sample

import (
	"testing"
	"time"
)

func TestPricesAreCalibratedByTheServersOwnTimeStamps(t *testing.T) {
	const lines, listPrice = 200, 10 * time.Microsecond
	for name, c := range map[string]struct{ gapMicros, wantPercent int64 }{
		"a faster server pays what it took":     {5, 50},
		"a slower one pays the list price":      {20, 100},
		"no server pays under three tenths":     {1, 30},
		"idle time between turns proves little": {1000, 100},
	} {
		var m meter
		m.beginBurst()
		for line := range int64(lines) {
			m.add(1e9+line*c.gapMicros, listPrice)
		}
		charged := m.cost() - time.Duration(m.turns)*flushCost
		if want := lines * listPrice * time.Duration(c.wantPercent) / 100; (charged - want).Abs() > want/50 {
			t.Errorf("%s: the lines cost %s, want %s", name, charged, want)
		}
	}
}
