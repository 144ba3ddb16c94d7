package rule

import (
	"bytes"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"v":1,"kind":"cache","db":0,"key_base64":"YQ==","rev":1,"expires_at_ms":1,"stale_ms":2000,"load":{"type":"hash"}}`))
	f.Add([]byte(`{"v":1,"kind":"copies","key_base64":"","rev":1,"expires_at_ms":1,"stale_ms":1,"copies_base64":["OmtleWhlYXQtY29weTo="]}`))
	f.Add([]byte(`{"v":1,"kind":"limit","key_base64":"YQ==","rev":1,"expires_at_ms":1,"rate":1e308,"home":2}`))
	f.Add([]byte(`{"v":2,"kind":7}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(r.Encode()); err != nil || !bytes.Equal(again.Encode(), r.Encode()) {
			t.Errorf("%s reads back as %s: %v", r.Encode(), again.Encode(), err)
		}
	})
}

func FuzzOriginalOf(f *testing.F) {
	for _, key := range []string{"", "a", "a{b}c", "{", "}{", "a" + CopyMark + "1", PartMark} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		OriginalOf(key)
		for _, name := range []string{CopyName(key, 7, "0a1b2c3d"), PartName(key, "7", "0a1b2c3d")} {
			if original, isCopy := OriginalOf(name); original != key || !isCopy {
				t.Errorf("%q is taken for a copy of %q", name, original)
			}
		}
	})
}
