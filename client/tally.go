package client

import (
	"errors"
	"hash/maphash"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/topk"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

// trackedKeys is how many keys are counted at once. Past it the rarest give way.
const trackedKeys = 1024

var keySeed = maphash.MakeSeed()

// counts is the traffic of some span of time, in fixed memory.
type counts struct {
	keys    *topk.Summary[keyCounts]
	ops     map[*meter]int64
	dropped int64
}

type keyCounts struct {
	meter        *meter
	db           int
	key, command string
	tapline.Figures
}

func newCounts() *counts {
	return &counts{keys: topk.New[keyCounts](trackedKeys), ops: map[*meter]int64{}}
}

func (c *counts) key(m *meter, db int, key string, weight float64) *keyCounts {
	entry, fresh := c.keys.Add(maphash.String(keySeed, key)+m.salt*uint64(2*db+1), weight)
	if fresh {
		entry.Value = keyCounts{meter: m, db: db, key: key}
	}
	return &entry.Value
}

func (c *counts) add(other *counts) {
	for entry := range other.keys.All() {
		from := &entry.Value
		to := c.key(from.meter, from.db, from.key, entry.Weight)
		to.Add(&from.Figures)
		if from.command != "" {
			to.command = from.command
		}
	}
	for m, ops := range other.ops {
		c.ops[m] += ops
	}
	c.dropped += other.dropped
}

func (c *counts) reset() {
	c.keys.Reset()
	clear(c.ops)
	c.dropped = 0
}

// tally counts from any goroutine, and never makes one wait.
type tally struct {
	shards []shard
	// nearby keeps a processor on one shard, so that its cache stays warm.
	nearby  sync.Pool
	dropped atomic.Int64
	spare   *counts
}

type shard struct {
	sync.Mutex
	counts *counts
	// The ops of the latest meter are kept out of the map, which is slow.
	latest *meter
	ops    int64
	_      [96]byte // no two shards share a cache line
}

func newTally() *tally {
	const mostProcessors, spareShards = 16, 4
	t := &tally{shards: make([]shard, min(runtime.GOMAXPROCS(0), mostProcessors)+spareShards), spare: newCounts()}
	t.nearby.New = func() any { return &t.shards[0] }
	return t
}

// lock returns a shard that no other goroutine holds, or nil if there is none.
func (t *tally) lock() *shard {
	if s := t.nearby.Get().(*shard); s.TryLock() {
		return s
	}
	for i := range t.shards {
		if t.shards[i].TryLock() {
			return &t.shards[i]
		}
	}
	return nil
}

func (t *tally) count(m *meter, db int, command *command, cmd redis.Cmder, err error) {
	args, bytes := cmd.Args(), 0
	if reply, ok := cmd.(*redis.StringCmd); ok {
		bytes = len(reply.Val())
	}
	if command.soleKey > 0 && command.Write {
		bytes += requestBytes(args)
	}
	missed := err != nil && errors.Is(err, redis.Nil)

	s := t.lock()
	if s == nil {
		t.dropped.Add(1)
		return
	}
	if s.latest != m {
		s.settle()
		s.latest = m
	}
	s.ops++
	command.eachKey(args, func(key string, write bool) {
		// A Stock declares its layout with each call, and seldom reads it.
		if command.script && strings.HasSuffix(key, split.LayoutSuffix) {
			return
		}
		k := s.counts.key(m, db, key, 1)
		k.command = command.Name
		k.Bytes += int64(bytes)
		if write {
			k.Writes++
		} else {
			k.Reads++
		}
		if command.script {
			k.Scripts++
		} else if missed && !write {
			k.Misses++
		}
	})
	s.Unlock()
	t.nearby.Put(s)
}

func requestBytes(args []any) (bytes int) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			bytes += len(arg)
		case []byte:
			bytes += len(arg)
		}
	}
	return bytes
}

func (s *shard) settle() {
	if s.counts == nil {
		s.counts = newCounts()
	}
	if s.ops > 0 {
		s.counts.ops[s.latest] += s.ops
	}
	s.latest, s.ops = nil, 0
}

// drain moves everything counted so far into all.
func (t *tally) drain(all *counts) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		used := s.latest != nil
		if used {
			s.settle()
			s.counts, t.spare = t.spare, s.counts
		}
		s.Unlock()
		if used {
			all.add(t.spare)
			t.spare.reset()
		}
	}
	all.dropped += t.dropped.Swap(0)
}
