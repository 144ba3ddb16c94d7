package rule

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
)

// Prefix begins the names of keyheat's keys and channels.
type Prefix string

const DefaultPrefix Prefix = "keyheat:"

// HomeCount is how many hashes hold each rule, so that the hot node is never
// the only one to have the rule that relieves it.
const HomeCount = 3

// homeTags hash to one slot in each third of a cluster.
var homeTags = [HomeCount]string{"{a}", "{b}", "{c}"}

// RevField is the field of a home that changes whenever any other does.
const RevField = "rev"

// Check says why the prefix will not do.
func (p Prefix) Check() error {
	if p == "" || strings.ContainsAny(string(p), "{}") {
		return errors.New("the prefix must be some text without braces, which would put every rule on one node")
	}
	return nil
}

// Home is the key of a hash of rules.
func (p Prefix) Home(number int) string { return string(p) + "rules:" + homeTags[number] }

// Control is the channel that applications listen to.
func (p Prefix) Control() string { return string(p) + "control" }

// Tap is the channel on which applications answer.
func (p Prefix) Tap() string { return string(p) + "tap" }

// Demand is the key at which a fleet adds up its reads of a limited key, in one
// second of the server's clock.
func (p Prefix) Demand(r *Rule, second int64) string {
	digest := sha256.Sum256(r.Key)
	return fmt.Sprintf("%sdemand:%s:%x:%d", p, homeTags[r.Home], digest[:8], second)
}
