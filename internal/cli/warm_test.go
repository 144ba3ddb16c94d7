package cli

import (
	"testing"
	"time"
)

func TestEventTimes(t *testing.T) {
	at := func(day, hour, minute int) time.Time { return time.Date(2026, 11, day, hour, minute, 0, 0, time.Local) }
	for texts, want := range map[[2]string][2]time.Time{
		{"now", "2h"}:      {at(26, 17, 0), at(26, 19, 0)},
		{"30m", "1d"}:      {at(26, 17, 30), at(27, 17, 30)},
		{"9:00", "10:30"}:  {at(27, 9, 0), at(27, 10, 30)},
		{"23:00", "01:00"}: {at(26, 23, 0), at(27, 1, 0)},
		{"2026-11-28 18:00", at(28, 20, 0).UTC().Format(time.RFC3339)}: {at(28, 18, 0), at(28, 20, 0)},
	} {
		start, end, err := eventTimes(texts[0], texts[1], at(26, 17, 0))
		if err != nil || !start.Equal(want[0]) || !end.Equal(want[1]) {
			t.Errorf("%q gave %v to %v, %v", texts, start, end, err)
		}
	}
}
