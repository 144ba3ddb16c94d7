package snapshot

import "testing"

func TestFindingsAboutAnotherKeyOrSlotAreNotTheSame(t *testing.T) {
	about := func(key string, db int, text string) *Snapshot {
		return &Snapshot{Findings: []Finding{{Kind: ReadHot, Node: "a:1", Key: new(NewKey(key, db, "a:1")), Text: text}}}
	}
	inSlot := func(slot int) *Snapshot {
		return &Snapshot{Findings: []Finding{{Kind: HotSlot, Node: "a:1", Slot: &slot}}}
	}
	for name, c := range map[string]struct {
		a, b *Snapshot
		same bool
	}{
		"other figures":    {about("x", 0, "50%"), about("x", 0, "60%"), true},
		"another key":      {about("x", 0, ""), about("y", 0, ""), false},
		"another database": {about("x", 0, ""), about("x", 1, ""), false},
		"the same slot":    {inSlot(1), inSlot(1), true},
		"another slot":     {inSlot(1), inSlot(2), false},
	} {
		if got := c.a.SameFindings(c.b); got != c.same {
			t.Errorf("%s: SameFindings is %v", name, got)
		}
	}
}
