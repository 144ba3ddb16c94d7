package client

import (
	"testing"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// Whatever is published on the control channel, the application's own commands go on working.
func FuzzControlMessage(f *testing.F) {
	f.Add(`{"v":1,"rule":{"v":1,"kind":"cache","key_base64":"YQ==","rev":1,"expires_at_ms":9999999999999,"stale_ms":2000}}`)
	f.Add(`{"v":1,"rule":{"v":1,"kind":"merge","key_base64":"YQ==","rev":2,"expires_at_ms":9223372036854775807,"window_us":1}}`)
	f.Add(`{"v":1,"changed":{"db":0,"key_base64":"YQ=="}}`)
	f.Add(`{"v":1,"invite":{"for_ms":-1,"every_ms":9223372036854775807,"max_bytes":-1}}`)
	f.Add(`{"v":1,"roll_call":{"within_ms":-5}}`)
	f.Add(`{"v":1,"rule":null}`)
	s := testserver.Start(f)
	s.Do("SET a value")
	a := attach(f, plain(s), Options{})
	obey(f, s.Admin, testrule.New(rule.Cache, "subscribed", long), a)
	f.Fuzz(func(t *testing.T, text string) {
		s.Admin.Publish(t.Context(), rule.DefaultPrefix.Control(), text)
		// Messages are handled in order.
		next := testrule.New(rule.Cache, "next", long)
		eventually(t, "the next message is handled", func() bool {
			testrule.Announce(t, s.Admin, next)
			return a.follows(next)
		})
		if value, err := a.Get(t.Context(), "a").Result(); value != "value" {
			t.Errorf("after %q a read gives %q, %v", text, value, err)
		}
	})
}
