package pattern

import "testing"

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{"user:12:feed", "a_1-b.2", "{t1}x|9f/", "", "\xff1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		finder := New()
		if learnt := string(finder.Learn(name)); learnt != finder.Of(name) || len(learnt) > maxName+1 {
			t.Errorf("%q is learnt as %q, and is then %q", name, learnt, finder.Of(name))
		}
	})
}
