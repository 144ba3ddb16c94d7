package info

import (
	"fmt"
	"testing"

	"github.com/keyheat/keyheat/internal/base/escape"
)

func FuzzParse(f *testing.F) {
	f.Add("# Server\r\nredis_version:7.0.15\r\nrole:slave\r\nmaster_host:\x1b[2J\r\nslave0:ip=::1,port=1\r\ndb3:keys=1,expires=0\r\n")
	f.Add("valkey_version:9\ncmdstat_get:calls=1,usec=x\nerrorstat_\x07:count=1\nused_cpu_sys:NaN\nmaxmemory_policy:\xff")
	f.Fuzz(func(t *testing.T, text string) {
		i := Parse(text)
		shown := fmt.Sprint(i.Server(), i.EvictionPolicy, i.PrimaryHost, i.PrimaryPort, i.Replicas, i.Errors)
		if escape.Text(shown) != shown {
			t.Errorf("%q could reach a terminal", shown)
		}
	})
}
