package model

import (
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

func TestFloodThatFillsTheLiveWindowIsUnexplainedAndNotBlindness(t *testing.T) {
	r := newRig(1)
	r.play(4*time.Second, scene{})
	during := r.play(1500*time.Millisecond, scene{adjust: func(p *Poll) { p.Usage.Ops *= 22 }})
	has := func(kind snapshot.Kind) bool {
		return slices.ContainsFunc(during, func(s *snapshot.Snapshot) bool { return s.Has(kind) })
	}
	if has(snapshot.Blind) || !has(snapshot.Unexplained) {
		t.Errorf("blind is %v, and unexplained %v", has(snapshot.Blind), has(snapshot.Unexplained))
	}
}
