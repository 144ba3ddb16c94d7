package compat

import (
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/statuspoll"
	"github.com/keyheat/keyheat/internal/testkit/testapp"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

func TestOldAndNewLibrariesSeeEachOthersWrites(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t, "user untracked on >pw ~* &* +@all -client")
	s.Do("SET %s first", testapp.Key)
	// The bound outlasts the test, and the rule has a field that version 1 does not know.
	r := testrule.New(rule.Cache, testapp.Key, time.Hour)
	r.SplitMGet = true
	testrule.Store(t, s.Admin, r)
	old, current := testapp.BuildWithVersion1(t), testapp.Build(t)
	fleet := map[string]*testapp.App{
		"old":       old.Start(t, "redis://"+s.Addr, "-print-changes"),
		"tracking":  current.Start(t, "redis://"+s.Addr, "-print-changes"),
		"untracked": current.Start(t, "redis://untracked:pw@"+s.Addr, "-print-changes"),
	}
	testserver.Eventually(t, "all follow the rule", func() bool {
		answers, _ := statuspoll.Run(t.Context(), s.Admin, rule.DefaultPrefix, len(fleet))
		return statuspoll.Following(answers, r.Rev) == len(fleet)
	})
	wantAllToSee := func(want string) {
		for name, app := range fleet {
			if value, _ := app.NextChange(); value != want {
				t.Fatalf("%s read %s, want %s", name, value, want)
			}
		}
	}
	wantAllToSee("first")
	for name, writer := range fleet {
		writer.Send("SET " + testapp.Key + " by-" + name)
		wantAllToSee("by-" + name)
	}
}
