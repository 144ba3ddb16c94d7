package client

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// cable is a client's network, which a test can cut.
type cable struct {
	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

func (c *cable) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cut {
		return nil, net.ErrClosed
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *cable) setCut(cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cut = cut
	for _, conn := range c.conns {
		if cut {
			_ = conn.Close()
		}
	}
}

// streamRig is a loader with a stream, whose local values last longer than any test.
type streamRig struct {
	*Loader[int64]
	t     *testing.T
	cable cable
}

func newStreamRig(t *testing.T, s *testserver.Server, version *atomic.Int64) *streamRig {
	r := &streamRig{t: t}
	a := attach(t, redis.NewClient(&redis.Options{Addr: s.Addr, Dialer: r.cable.dial}), Options{})
	blocked := s.Info().BlockedClients
	var err error
	r.Loader, err = NewLoader(a.heat, LoaderOptions[int64]{
		Prefix: "row:", Stream: "changes", TTL: 100 * time.Hour, LocalTTL: time.Hour, DeleteAgainAfter: time.Hour,
		Load: func(context.Context, string) (int64, error) { return version.Load(), nil },
	})
	check(t, err)
	eventually(t, "it waits for the stream", func() bool { return s.Info().BlockedClients > blocked })
	return r
}

func (r *streamRig) await(id, want string) {
	r.t.Helper()
	eventually(r.t, id+" is "+want, func() bool { return get(r.t, r.Loader, id) == want })
}

func TestProcessThatWasCutOffReplaysWhatItMissed(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	s := testserver.Start(t)
	reader, writer := newStreamRig(t, s, &version), newStreamRig(t, s, &version)
	reader.await("changed", "0")
	reader.await("kept", "0")

	reader.cable.setCut(true)
	version.Store(1)
	check(t, writer.Invalidate(t.Context(), "changed"))
	// Were the other row forgotten too, it would now be loaded again.
	s.Do("DEL row:kept")
	reader.cable.setCut(false)
	reader.await("changed", "1")
	eventually(t, "it has subscribed again", func() bool { return trackingSubscribers(s) == 2 })
	if got := get(t, reader.Loader, "kept"); got != "0" {
		t.Errorf("a row that nobody invalidated is %s", got)
	}
}

func TestProcessForgetsEverythingIfTheStreamWasTrimmedPastIt(t *testing.T) {
	t.Parallel()
	for _, loss := range []string{"XTRIM changes MAXLEN 1", "DEL changes"} {
		var version atomic.Int64
		s := testserver.Start(t)
		reader := newStreamRig(t, s, &version)
		reader.await("1", "0")
		reader.cable.setCut(true)
		version.Store(1)
		s.Do("DEL row:1")
		s.Do("XADD changes * key row:1 deleted 1")
		s.Do("XADD changes * key row:2 deleted 1")
		s.Do("%s", loss)
		reader.cable.setCut(false)
		reader.await("1", "1")

		version.Store(2)
		s.Do("XADD changes * key row:1")
		reader.await("1", "2")
	}
}

func TestOneXADDInvalidatesBothLevelsAndOnlyTheLoadersKeys(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	s := testserver.Start(t)
	s.Do("SET balance 100")
	first, second := newStreamRig(t, s, &version), newStreamRig(t, s, &version)
	first.await("1", "0")
	second.await("1", "0")
	version.Store(1)
	s.Do("XADD changes * key balance")
	s.Do("XADD changes * some other")
	s.Do("XADD changes MAXLEN ~ 10000 * key row:1")
	first.await("1", "1")
	second.await("1", "1")
	if got := s.Do("EXISTS balance"); got != "1" {
		t.Error("a key without the loader's prefix was deleted")
	}
}

func TestInvalidationWhileNoProcessRunsReachesRedisOnce(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	version.Store(1)
	s := testserver.Start(t)
	s.Do("SET row:1 0")
	s.Do("XADD changes * key row:1")
	newStreamRig(t, s, &version).await("1", "1")
	eventually(t, "the new value is stored", func() bool { return s.Admin.Get(t.Context(), "row:1").Val() == "1" })

	version.Store(2)
	if got := get(t, newStreamRig(t, s, &version).Loader, "1"); got != "1" {
		t.Errorf("a process that started later deleted the new value, and loaded %s", got)
	}
}

func TestOneProcessOfAFleetMakesTheSecondDelete(t *testing.T) {
	t.Parallel()
	const processes = 8
	s := testserver.Start(t)
	var apps []*app
	for range processes {
		a := attach(t, plain(s), Options{})
		new(database).loader(a, LoaderOptions[int64]{Stream: "changes", DeleteAgainAfter: time.Hour})
		apps = append(apps, a)
	}
	eventually(t, "all read the stream", func() bool { return s.Info().BlockedClients == processes })
	reads := s.Info().Calls["xrange"]
	s.Do("XADD changes * key row:1")
	eventually(t, "all have dealt with the entry", func() bool {
		now := s.Info()
		return now.Calls["xrange"] >= reads+processes && now.BlockedClients == processes
	})
	published := calls("publish", func() {
		for _, a := range apps {
			check(t, a.heat.Close())
		}
	}, s)
	if published[0] != 1 {
		t.Errorf("there were %d second deletes", published[0])
	}
}
