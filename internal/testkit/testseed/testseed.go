// Package testseed makes property tests repeatable.
package testseed

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check tests a property on the same cases each time, unless -rapid.seed chooses others.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	_ = flag.Set("rapid.nofailfile", "true")
	rapid.Check(t, property)
}
