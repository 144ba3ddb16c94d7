package ui

import (
	"fmt"
	"slices"
	"testing"

	"github.com/keyheat/keyheat/model/snapshot"
)

// showRareKeys adds 40 keys that were seen once to the snapshot on the screen.
func (r *rig) showRareKeys() {
	next := *r.playback.snapshot
	next.Keys = slices.Clone(next.Keys)
	for i := range 40 {
		next.Keys = append(next.Keys, snapshot.Row{Key: snapshot.NewKey(fmt.Sprint("rare:", i), 0, addrOf(0)), Ops: 20, Sightings: 1})
	}
	r.Update(fetchedMsg{&next})
}

func TestRareKeysAreFoldedUntilAskedFor(t *testing.T) {
	r := newRig(t, "dark", shopLoads())
	r.showRareKeys()
	r.want("> product:1001", "user:1", "40 more keys were seen only once or twice. Press z", "no rare:")
	r.keys("/ : 3 9 enter")
	r.want("> rare:39", "no more keys")
	r.keys("esc z")
	r.want("even those seen only once or twice", "rare:0", "no more keys")
	r.keys("G z")
	r.want("> rare:39", "39 more keys", "no rare:38")
}

func TestLineOfRareKeysHidesNoRow(t *testing.T) {
	r := newRig(t, "dark", shopLoads())
	r.resize(80, minHeight)
	r.showRareKeys()
	r.keys("G")
	r.want(`> ""`, "40 more keys")
}

func TestTableOfOnlyRareKeysSaysHowToListThem(t *testing.T) {
	r := newRig(t, "dark", shopLoads())
	calm := *r.playback.snapshot
	calm.Keys = nil
	calm.Findings = nil
	r.Update(fetchedMsg{&calm})
	r.showRareKeys()
	r.want("40 keys were seen only once or twice. Press z", "no No command")
	r.keys("z")
	r.want("> rare:0")
}
