package rule

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/redis/slot"
)

// Prefix begins the names of keyheat's keys and channels.
type Prefix string

const DefaultPrefix Prefix = "keyheat:"

// HashCount is how many hashes hold each rule, so that the hot node is never
// the only one to have the rule that relieves it.
const HashCount = 3

// homeTags hash to one slot in each third of a cluster.
var homeTags = [HashCount]string{"{a}", "{b}", "{c}"}

// RevField is the field of a home that changes whenever any other does.
const RevField = "rev"

// Check says why the prefix will not do.
func (p Prefix) Check() error {
	if p == "" || strings.ContainsAny(string(p), "{}") {
		return errors.New("the prefix must be some text without braces, which would put every rule on one node")
	}
	return nil
}

// Hash is the key of a hash of rules.
func (p Prefix) Hash(number int) string { return string(p) + "rules:" + homeTags[number] }

// HashOf is Home for any kind. Keepers renew their records all the time, which
// would have every application read the hash again, so those lie apart.
func (p Prefix) HashOf(kind Kind, number int) string {
	if kind == Kept {
		return string(p) + "keepers:" + homeTags[number]
	}
	return p.Hash(number)
}

// Marker is a key in the same slot as a kept copy, which proves it to be keyheat's.
func (p Prefix) Marker(name string) string {
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%skept:{%s}:%x", p, slot.TagFor(slot.Of(name)), digest[:8])
}

// Owns reports whether a key is one of those that this file names under the prefix.
func (p Prefix) Owns(key string) bool {
	rest, ours := strings.CutPrefix(key, string(p))
	family, _, tagged := strings.Cut(rest, ":{")
	return ours && tagged && slices.Contains([]string{"rules", "keepers", "demand", "kept"}, family)
}

// Control is the channel that applications listen to.
func (p Prefix) Control() string { return string(p) + "control" }

// Tap is the channel on which applications answer.
func (p Prefix) Tap() string { return string(p) + "tap" }

// Demand is the key at which a fleet adds up its reads of a limited key, in one
// second of the server's clock.
func (p Prefix) Demand(r *Rule, second int64) string {
	digest := sha256.Sum256(r.Key)
	return fmt.Sprintf("%sdemand:%s:%x:%d", p, homeTags[r.Hash], digest[:8], second)
}

// Retagged is the key with another hash tag. A cluster hashes only the first tag, so that
// decides the slot, while all that comes before any tag stays the name's prefix.
func Retagged(key, tag string) string {
	at := strings.IndexByte(key+"{", '{')
	return key[:at] + "{" + tag + "}" + key[at:]
}

// CopyName names a copy of a key.
func CopyName(key string, salt int, change string) string {
	return Retagged(key, strconv.Itoa(salt)) + CopyMark + change
}

// PartMark is in the name of each part of a split number, and of its layout.
const PartMark = ":keyheat-part:"

// PartName names one of those.
func PartName(key, tag, change string) string { return Retagged(key, tag) + PartMark + change }

// OriginalOf undoes CopyName and PartName.
func OriginalOf(name string) (key string, isCopy bool) {
	end := max(strings.LastIndex(name, CopyMark), strings.LastIndex(name, PartMark))
	if end < 0 {
		return "", false
	}
	prefix, salted, _ := strings.Cut(name[:end], "{")
	_, rest, _ := strings.Cut(salted, "}")
	return prefix + rest, true
}
