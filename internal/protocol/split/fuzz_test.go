package split

import (
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/redis/slot"
)

func FuzzLayout(f *testing.F) {
	f.Add("views", "views{1}:keyheat-part:ab e1:40 views{2}:keyheat-part:ab e1:-3")
	f.Add("a{}{b}", "x:keyheat-part: :9223372036854775808")
	f.Fuzz(func(t *testing.T, key, layout string) {
		if slot.Of(LayoutKey(key)) != slot.Of(key) {
			t.Errorf("%q is not in the slot of %q", LayoutKey(key), key)
		}
		parts, _ := ParseLayout(strings.Fields(layout))
		for _, p := range parts {
			if again, err := ParseLayout([]string{p.Name, p.entry()}); err != nil || again[0] != p {
				t.Errorf("%+v reads back as %+v: %v", p, again, err)
			}
		}
	})
}
