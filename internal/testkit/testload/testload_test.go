package testload

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/workload"
)

var commandCalls = regexp.MustCompile(`cmdstat_(\w+):calls=(\d+)`)

// calls returns how often the server has run each command.
func calls(s *testserver.Server) map[string]int {
	counts := map[string]int{}
	for _, match := range commandCalls.FindAllStringSubmatch(s.Do("INFO commandstats"), -1) {
		counts[strings.ToUpper(match[1])], _ = strconv.Atoi(match[2])
	}
	return counts
}

func sentInAll(truth *Truth, key string) int {
	return truth.Commands(key, truth.began, time.Now().Add(time.Second))
}

func TestTruthIsWhatTheServerRan(t *testing.T) {
	t.Parallel()
	hot := workload.One("hot")
	for name, stream := range map[string]workload.Stream{
		"unpipelined": {Command: "GET", Keys: hot, Rate: 500, MinBytes: 100_000, MaxBytes: 100_000},
		"pipelined":   {Command: "INCR", Keys: hot, Rate: 5000, Pipeline: 25},
		"flood":       {Command: "GET", Keys: hot, Pipeline: 5000, Every: 50 * time.Millisecond},
		"SET":         {Command: "SET", Keys: hot, Rate: 500, MinBytes: 10, MaxBytes: 20},
		"SETEX":       {Command: "SETEX", Keys: hot, Rate: 500, MinBytes: 10, MaxBytes: 20},
		"HGET":        {Command: "HGET", Keys: hot, Rate: 500, MinBytes: 10, MaxBytes: 10},
		"LPOS":        {Command: "LPOS", Keys: hot, Rate: 500, Members: 100, MinBytes: 8, MaxBytes: 8},
		"EVAL":        {Command: "EVAL", Keys: hot, Rate: 500, Members: 10},
		"MGET":        {Command: "MGET", Keys: workload.Keys{Name: "item:*", Count: 50}, AlsoKey: "hot", Rate: 500, Members: 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testserver.Start(t)
			w := workload.Workload{Hot: "hot", Streams: []workload.Stream{stream}}
			Store(t, s, w)
			s.Do("CONFIG RESETSTAT")
			traffic, truth := Start(t, s.Addr, w)
			testserver.Eventually(t, "many pipelines have run", func() bool { return calls(s)[stream.Command] > 5*stream.Pipeline+100 })
			traffic.Stop()

			ran := calls(s)[stream.Command]
			if stream.Command == "EVAL" {
				ran = calls(s)["GET"]
			}
			if sent := sentInAll(truth, "hot"); sent != ran {
				t.Errorf("%d commands were recorded, and the server ran %d", sent, ran)
			}
			stats := s.Do("INFO all")
			if !strings.Contains(stats, "keyspace_misses:0\r") || strings.Contains(stats, "errorstat_") {
				t.Errorf("some commands failed, or found no value:\n%s", stats)
			}
		})
	}
}

func TestStreamsBeginAndEndByTheClock(t *testing.T) {
	t.Parallel()
	const change = 50 * time.Millisecond
	s := testserver.Start(t)
	traffic, truth := Start(t, s.Addr, workload.Workload{Hot: "later", Streams: []workload.Stream{
		{Command: "SET", Keys: workload.One("earlier"), Rate: 500, Until: change},
		{Command: "INCR", Keys: workload.One("later"), Rate: 500, From: change},
	}})
	testserver.Eventually(t, "the first stream runs", func() bool { return calls(s)["SET"] > 100 })
	if sent := sentInAll(truth, "later"); sent > 0 {
		t.Errorf("the second stream sent %d commands before the clock started", sent)
	}
	traffic.StartClock()
	testserver.Eventually(t, "only the second stream runs", func() bool {
		return calls(s)["INCR"] > 0 && !strings.Contains(s.Do("CLIENT LIST"), "cmd=set ")
	})
}
