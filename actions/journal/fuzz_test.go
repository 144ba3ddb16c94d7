package journal

import (
	"os"
	"testing"
	"time"
)

func FuzzJournal(f *testing.F) {
	f.Add([]byte(`{"v":1,"change":{"id":"a","expiries":[{"key_base64":"YQ=="}]}}` + "\n" +
		`{"v":1,"outcome":{"id":"a","state":"done","expiries":[{"key_base64":"YQ==","from_ms":5}]}}`))
	f.Add([]byte(`{"v":1,"change":{"id":"b","undoes":"b","revisions":[{}]}}` + "\n" +
		`{"v":1,"outcome":{"id":"b"}}` + "\n{\"v\":1,\"cha"))
	f.Fuzz(func(t *testing.T, text []byte) {
		j := Journal{t.TempDir()}
		check(t, os.WriteFile(j.Path(), text, 0o600))
		before, _, err := j.Entries()
		if err != nil {
			return
		}
		for _, e := range before {
			_, err := j.Change(e.ID)
			check(t, err)
		}
		// Whatever is there must not spoil the next change.
		check(t, j.Begin(&Change{Header: Header{ID: "next", Time: time.Now()}}))
		if after, _, err := j.Entries(); err != nil || len(after) != len(before)+1 {
			t.Errorf("%d changes became %d: %v", len(before), len(after), err)
		}
	})
}
