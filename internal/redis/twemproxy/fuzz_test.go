package twemproxy

import "testing"

func FuzzStatistics(f *testing.F) {
	f.Add([]byte(`{"service":"nutcracker","shop":{"client_eof":0,"a:1":{"requests":7,"server_connections":1}}}`), "")
	f.Add([]byte(`{"shop":{"a":{"requests":"x"}},"mail":{},"x":null}`), "mail")
	f.Add([]byte(`[`), "")
	f.Fuzz(func(t *testing.T, text []byte, pool string) {
		if servers, err := parse(text, "proxy:22222", pool); (servers == nil) == (err == nil) {
			t.Errorf("it gave %v and %v", servers, err)
		}
	})
}
