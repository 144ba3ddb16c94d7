package escape

import "testing"

func FuzzUnquote(f *testing.F) {
	for _, seed := range []string{`"a\x00b"`, `"\"\\\n"`, `"\xZ"`, `"`, "", "\"\xff商\u202e\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		name, err := Unquote(word)
		if err != nil {
			name = word
		}
		if again, err := Unquote(`"` + Key(name) + `"`); err != nil || again != name || Text(Key(name)) != Key(name) {
			t.Errorf("%q is shown as %s, which reads as %q: %v", name, Key(name), again, err)
		}
	})
}
