package target

import (
	"net"
	"strings"
	"testing"
)

func FuzzFlags(f *testing.F) {
	f.Add("[::1]:7001", "10.0.0.2:7002=localhost:17002", "a=b:1", "22222/pool")
	f.Add("rediss://h:1/3", "10.0.0.2=gateway", "[::1]", ":1")
	f.Add("/run/redis.sock", "=", "=:", "/")
	f.Fuzz(func(t *testing.T, address, mapping, backend, stats string) {
		const password = "hunter2"
		if strings.Contains(address+mapping+backend+stats, password) {
			return
		}
		for _, flags := range []Flags{
			{Argument: address, Map: []string{mapping}}, {Argument: address, Backends: []string{backend}, ProxyStats: stats},
			{URL: "redis://u:" + password + "@" + address},
		} {
			resolved, err := flags.Resolve()
			if err != nil {
				if strings.Contains(err.Error(), password) {
					t.Errorf("the password is in: %v", err)
				}
			} else if _, _, err := net.SplitHostPort(resolved.Addr); err != nil && !IsSocket(resolved.Addr) ||
				resolved.Map.Apply(resolved.Addr) == "" {
				t.Errorf("%+v leads to %q", flags, resolved.Addr)
			}
		}
	})
}
