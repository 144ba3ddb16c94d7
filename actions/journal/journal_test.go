package journal

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func states(t *testing.T, j Journal) (all []State, damaged []int) {
	t.Helper()
	entries, damaged, err := j.Entries()
	check(t, err)
	for _, e := range entries {
		all = append(all, e.State)
	}
	return all, damaged
}

// The file is as keyheat wrote it, and must stay readable.
func TestVersion1IsRead(t *testing.T) {
	j := Journal{"testdata"}
	if all, damaged := states(t, j); !slices.Equal(all, []State{Done, Undone, Done}) || len(damaged) > 0 {
		t.Errorf("the states are %v, and the damaged lines %v", all, damaged)
	}
	entries, _, _ := j.Entries()
	cache, err := j.Change(entries[0].ID)
	check(t, err)
	ttl, err := j.Change(entries[1].ID)
	check(t, err)
	if r := cache.Revisions[0].Rule; r.Check() != nil || string(r.Key) != "page" || ttl.Expiries[0].FromMs != NoExpiry ||
		ttl.Expiries[0].ToMs < ttl.Time.UnixMilli() {
		t.Errorf("the changes are %+v and %+v", cache, ttl)
	}
}

func TestChangeUnderWayIsNotInterrupted(t *testing.T) {
	j := Journal{t.TempDir()}
	release, err := j.Claim("a")
	check(t, err)
	check(t, j.Begin(&Change{Header: Header{ID: "a"}}))
	during, _ := states(t, j)
	release()
	if after, _ := states(t, j); during[0] != Running || after[0] != Interrupted {
		t.Errorf("it was %s, and then %s", during, after)
	}
}

func TestHalfALineSpoilsNoOther(t *testing.T) {
	j := Journal{t.TempDir()}
	check(t, os.WriteFile(j.Path(), []byte(`{"v":1,"change":{"id":"cu`), 0o600))
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if err := j.Begin(&Change{Header: Header{ID: fmt.Sprint(i), Summary: strings.Repeat("x", 100_000)}}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if all, damaged := states(t, j); len(all) != 8 || !slices.Equal(damaged, []int{1}) {
		t.Errorf("%d changes, and the damaged lines %v", len(all), damaged)
	}
}

func TestNewerFormatIsNotGuessedAt(t *testing.T) {
	j := Journal{t.TempDir()}
	check(t, os.WriteFile(j.Path(), []byte(`{"v":2,"change":[]}`), 0o600))
	if _, _, err := j.Entries(); err == nil || !strings.Contains(err.Error(), "newer keyheat") {
		t.Errorf("the error is %v", err)
	}
}
