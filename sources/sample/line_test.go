package sample

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/keyheat/keyheat/internal/testseed"
)

// feedLine writes a line as MONITOR does.
func feedLine(client string, args ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "1700000000.000001 [0 %s]", client)
	for _, arg := range args {
		text.WriteString(` "`)
		for _, b := range []byte(arg) {
			switch at := strings.IndexByte("\\\"\n\r\t\a\b", b); {
			case at >= 0:
				text.WriteString(`\` + string(`\"nrtab`[at]))
			case b < ' ' || b > '~':
				fmt.Fprintf(&text, `\x%02x`, b)
			default:
				text.WriteByte(b)
			}
		}
		text.WriteByte('"')
	}
	return text.String()
}

func (l *line) unescaped() (args []string) {
	for _, arg := range l.args {
		args = append(args, string(appendUnescaped(nil, arg)))
	}
	return args
}

func TestAnyArgumentsComeBackExactly(t *testing.T) {
	awkward := rapid.OneOf(rapid.Byte(), rapid.SampledFrom([]byte(`"\ ]x9`)))
	argument := rapid.Map(rapid.SliceOfN(awkward, 0, 12), func(b []byte) string { return string(b) })
	testseed.Check(t, func(t *rapid.T) {
		client := rapid.SampledFrom([]string{"10.0.0.1:5", "[::1]:5", "lua", "unix:/run/a ] b.sock"}).Draw(t, "client")
		args := rapid.SliceOfN(argument, 1, 6).Draw(t, "args")
		text := feedLine(client, args...)
		var l line
		if !l.parse([]byte(text)) || string(l.client) != client || !slices.Equal(l.unescaped(), args) || l.plain+l.escaped != len(strings.Join(args, "")) {
			t.Fatalf("%s gave %q from %s", text, l.unescaped(), l.client)
		}
		// Half a name would be another key's.
		cut := text[:rapid.IntRange(0, len(text)).Draw(t, "cut")]
		if l.parse([]byte(cut)) && !slices.Equal(l.unescaped(), args[:len(l.args)]) {
			t.Fatalf("%s gave %q", cut, l.unescaped())
		}
	})
}

func FuzzLine(f *testing.F) {
	f.Add([]byte(feedLine("[::1]:5", "GET", "a\"\xff")))
	f.Add([]byte(`1.2 [0 x] "\x`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var l line
		if l.parse(text) && len(strings.Join(l.unescaped(), "")) > len(text) {
			t.Errorf("%q grew to %q", text, l.unescaped())
		}
	})
}
