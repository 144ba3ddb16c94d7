package hotkeys

import (
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/sources/link"
	"github.com/keyheat/keyheat/sources/nodesource"
)

func TestCollectionIsDueEvenIfTheNextPollIsOverdue(t *testing.T) {
	for _, status := range []nodesource.Status{untried, nodesource.Working} {
		l := link.New(&target.Target{}, "", 0.01, nil)
		defer l.Close()
		c, now := New(l, nil), time.Now()
		c.status = status
		c.Observe(nodesource.Load{Server: &info.Info{}, OpsPerSec: 1000, Priority: 1, Latency: 300 * time.Millisecond}, now)
		nextPoll := now.Add(-time.Second)
		if task := c.Next(now, nextPoll); task == nil || task.Due.After(nextPoll) {
			t.Errorf("with the status %+v, the task is %+v", status, task)
		}
	}
}
