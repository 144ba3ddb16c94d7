package sources

import (
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/model/snapshot"
)

func FuzzLogEntry(f *testing.F) {
	f.Add("EVALSHA abc 1 k secret", "[::1]:5", "web-1")
	f.Add("MSET a 1 ... (9 more arguments)", "unix:/a:0", "")
	f.Add("\x1b", "", "\x1b")
	f.Fuzz(func(t *testing.T, command, addr, name string) {
		args := strings.Split(command, " ")
		entry := describeEntry(redis.SlowLog{Args: args, ClientAddr: addr, ClientName: name}, snapshot.SlowCommand)
		if strings.Contains(entry.Command, "\x1b") || entry.Key != nil && !slices.Contains(args[1:], *entry.Key) {
			t.Errorf("the entry is %+v", entry)
		}
	})
}
