package keylist

import (
	"slices"
	"strings"
	"testing"
)

func FuzzRead(f *testing.F) {
	f.Add("# sale\na:1\n\"a\\x00b\"\n", "keys.txt", "")
	f.Add("Title;;\nItem;Key\nx;\"a;\"\"1\"\ny\n", "sheet.csv", "")
	f.Add("\xff\xfea\x00\t\x00b\x00", "sheet.tsv", "2")
	f.Fuzz(func(t *testing.T, text, name, column string) {
		list, err := Read(strings.NewReader(text), name, column)
		if err != nil {
			return
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(list.Keys)))
		tooLong := func(key string) bool { return len(key) > maxKeyBytes }
		if len(list.Keys) > maxKeys || len(distinct) != len(list.Keys) || slices.ContainsFunc(list.Keys, tooLong) {
			t.Errorf("the keys are %q", list.Keys)
		}
	})
}
