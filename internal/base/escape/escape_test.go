package escape

import (
	"strconv"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/keyheat/keyheat/internal/testkit/testseed"
)

func TestKey(t *testing.T) {
	for name, want := range map[string]string{
		"user:1": "user:1", "a b": "a b", " a ": `\x20a\x20`, `q"\`: `q\"\\`, "\x92": `\x92`, `\x92`: `\\x92`,
		"\x1b[2J": `\x1b[2J`, "a\nb": `a\nb`, "\u202e": `\xe2\x80\xae`, "\u009b": `\xc2\x9b`, "\ufffd": `\xef\xbf\xbd`,
		"商品:café": "商品:café", "\U0001F525": `\xf0\x9f\x94\xa5`, "a\u200bb": `a\xe2\x80\x8bb`,
	} {
		if got := Key(name); got != want {
			t.Errorf("Key(%q) is %s, want %s", name, got, want)
		}
	}
}

func TestEscapedKeyIsPrintableAndReadsBack(t *testing.T) {
	raw := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
	testseed.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(rapid.String(), raw).Draw(t, "name")
		for _, shown := range []string{Key(name), ASCII(Key(name))} {
			back, err := strconv.Unquote(`"` + shown + `"`)
			if err != nil || back != name || strings.ContainsFunc(shown+Text(name), func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Fatalf("%q is shown as %s", name, shown)
			}
		}
	})
}
