package hotkeys

import (
	"testing"
	"time"
)

func TestHugeReplyThatWasPassedOverGoesToNoOtherKey(t *testing.T) {
	r := report{sampleRatio: 3, length: time.Second, bytes: 2_003_000, inspectedBytes: 1000, bytesByKey: map[string]int64{"small": 1000}}
	if ranking := r.ranking(); ranking.Keys[0].Bytes != 3000 {
		t.Errorf("the ranking is %+v", ranking)
	}
}
