package keyspec

import (
	"bytes"
	"testing"
)

func FuzzKeys(f *testing.F) {
	for _, seed := range []string{
		"EVAL s 2 a b c", "zunionstore d 9223372036854775807 a", "XREAD STREAMS a b 0 0",
		"SORT a BY x STORE", "MIGRATE h 1  0 1 KEYS a", "object freq a",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		args := bytes.Split(line, []byte(" "))
		command, _ := Offline(args[0])
		if len(args) > 1 {
			command = command.Subcommand(args[1])
		}
		for _, key := range command.AppendKeys(nil, args) {
			// A capture keeps only the arguments that may be keys.
			if key.Index < 1 || key.Index >= len(args) || !command.MayBeKey(key.Index) {
				t.Errorf("%s has a key at %d", line, key.Index)
			}
		}
	})
}
