package snapshot

import (
	"encoding/base64"

	"github.com/keyheat/keyheat/internal/base/escape"
)

// Key is one key in one database on one node.
type Key struct {
	// Text is the name, escaped so that it is safe to show.
	Text string  `json:"key"`
	Raw  RawName `json:"key_base64"`
	DB   int     `json:"db"`
	Node string  `json:"node"`
}

// NewKey returns the key whose name is exactly these bytes.
func NewKey(name string, db int, node string) Key {
	return Key{Text: escape.Key(name), Raw: RawName(name), DB: db, Node: node}
}

// SameKey reports whether the two differ at most in their node.
func (k Key) SameKey(other Key) bool { return k.Raw == other.Raw && k.DB == other.DB }

// Display is the name for people, to whom the empty name would be invisible.
func (k Key) Display() string {
	if k.Text == "" {
		return `""`
	}
	return k.Text
}

// Short is the displayed name, cut in the middle if it is longer than width.
func (k Key) Short(width int) string {
	name := []rune(k.Display())
	if len(name) <= width {
		return k.Display()
	}
	tail := width / 3
	return string(name[:width-tail-3]) + "..." + string(name[len(name)-tail:])
}

// Shorten cuts any other escaped name, such as a pattern's or a script's, as Key.Short does.
func Shorten(name string, width int) string { return Key{Text: name}.Short(width) }

// NameWidth is how many characters of a name go into a sentence.
const NameWidth = 60

// RawName is a key's exact bytes. It is never shown, and is base64 in JSON.
type RawName string

// MarshalText writes base64.
func (n RawName) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(n)), nil
}

// UnmarshalText reads base64.
func (n *RawName) UnmarshalText(text []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	*n = RawName(raw)
	return err
}
