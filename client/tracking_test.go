package client

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/testkit/testrule"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// forEver is a staleness bound that outlasts Eventually, so a change that is seen was not seen by expiry.
const forEver = rule.MaxStale

var trackingClient = regexp.MustCompile(`(?m)^id=(\d+) .* flags=\w*t\w* `)

func trackingConnections(s *testserver.Server) (ids []string) {
	for _, match := range trackingClient.FindAllStringSubmatch(s.Do("CLIENT LIST"), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func killTrackingConnections(s *testserver.Server) (killed int) {
	for _, id := range trackingConnections(s) {
		if s.Do("CLIENT KILL ID %s", id) == "1" {
			killed++
		}
	}
	return killed
}

func subscribers(s *testserver.Server, channel string) (count int) {
	_, _ = fmt.Sscanf(s.Do("PUBSUB NUMSUB %s", channel), "["+channel+" %d]", &count)
	return count
}

func trackingSubscribers(s *testserver.Server) int {
	return subscribers(s, rule.DefaultPrefix.Tracking())
}

func trackingApp(t *testing.T, rdb redis.UniversalClient, admin redis.Cmdable, key string) *app {
	t.Helper()
	a := attach(t, rdb, Options{MaxStale: forEver})
	obey(t, admin, testrule.New(rule.Cache, key, forEver), a)
	return a
}

func (a *app) awaitValue(key, want string) {
	a.t.Helper()
	eventually(a.t, key+" is read as "+want, func() bool { return a.Get(a.t.Context(), key).Val() == want })
}

func TestAnyWritersChangeIsSeen(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 1, 0)
	s := servers[0]
	for name, rdb := range map[string]redis.UniversalClient{
		"standalone": plain(s),
		"RESP2":      redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2}),
		"cluster":    plainCluster(t, servers),
		"ring":       redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": s.Addr}}),
	} {
		key := "{k}\r\n\xff" + name
		s.Admin.Set(t.Context(), key, "first", 0)
		a := trackingApp(t, rdb, s.Admin, key)
		for _, change := range []struct {
			command []any
			want    string
		}{
			{[]any{"SET", key, "set"}, "set"},
			{[]any{"DEL", key}, ""},
			{[]any{"EVAL", "return redis.call('SET', ARGV[1], 'undeclared')", 1, "{k}other", key}, "undeclared"},
			{[]any{"FLUSHALL"}, ""},
			{[]any{"APPEND", key, "again"}, "again"},
		} {
			a.awaitCached(key, s)
			check(t, s.Admin.Do(t.Context(), change.command...).Err())
			a.awaitValue(key, change.want)
		}
		check(t, a.heat.Close())
		eventually(t, "its tracking connection is closed", func() bool { return len(trackingConnections(s)) == 0 })
	}
}

func TestTrackingUsesTheApplicationsLoginDatabaseAndTLS(t *testing.T) {
	t.Parallel()
	certificate, port := testserver.NewCertificate(t), testserver.ClosedPort(t)
	_, number, _ := strings.Cut(port, ":")
	// The first two settings would close the plain port, which the test's own commands use.
	s := testserver.Start(t, append(certificate.ServerConfig()[2:], "tls-port "+number, limitedUser(""))...)
	admin := redis.NewClient(&redis.Options{Addr: s.Addr, DB: 3})
	defer admin.Close()
	options := &redis.Options{Addr: port, DB: 3, Username: "app", Password: "pw", TLSConfig: certificate.Client}
	a, r := attach(t, redis.NewClient(options), Options{MaxStale: forEver}), testrule.New(rule.Cache, "hot", forEver)
	r.DB = 3
	obey(t, admin, r, a)
	a.awaitCached("hot", s)
	admin.Set(t.Context(), "hot", "new", 0)
	a.awaitValue("hot", "new")
	if list := s.Do("CLIENT LIST ID %s", trackingConnections(s)[0]); !strings.Contains(list, "user=app") {
		t.Errorf("the tracking connection is %s", list)
	}
}

func TestWriteWhileTheTrackingConnectionIsDownIsSeen(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a := trackingApp(t, plain(s), s.Admin, "hot")
	for _, value := range []string{"first", "second", "third"} {
		a.awaitCached("hot", s)
		eventually(t, "the key is tracked", func() bool { return strings.Contains(s.Do("INFO stats"), "tracking_total_keys:1") })
		eventually(t, "the connection is killed", func() bool { return killTrackingConnections(s) == 1 })
		s.Do("SET hot %s", value)
		a.awaitValue("hot", value)
	}
}

func TestTrackingFollowsAKeyToItsNewPrimary(t *testing.T) {
	t.Parallel()
	servers := testserver.StartCluster(t, 1, 1)
	admin := plainCluster(t, servers)
	a := trackingApp(t, plainCluster(t, servers), admin, "hot")
	a.awaitCached("hot", servers[0])
	servers[1].Replace(servers[0], servers)
	for _, value := range []string{"first", "second"} {
		servers[1].Do("SET hot %s", value)
		a.awaitValue("hot", value)
	}
	eventually(t, "the new primary tracks it", func() bool { return len(trackingConnections(servers[1])) == 1 })
}

func TestBusyKeyIsFetchedAtMostTenTimesASecond(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	a := trackingApp(t, plain(s), s.Admin, "hot")
	s.Drive(2000, testserver.Cmd("INCR", "hot")).AwaitStart()
	began, values := time.Now(), map[string]bool{}
	gets := calls("get", func() {
		eventually(t, "ten values have been seen", func() bool {
			for range 20 {
				values[a.Get(t.Context(), "hot").Val()] = true
			}
			return len(values) >= 10
		})
	}, s)[0]
	// A fill that goes out just before the key is tracked again is repeated.
	if intervals := int64(time.Since(began)/(100*time.Millisecond)) + 2; gets > 2*intervals {
		t.Errorf("there were %d fetches in %s", gets, time.Since(began))
	}
}

func TestSlowReaderOfABusyKeyStillGainsByTheCache(t *testing.T) {
	t.Parallel()
	const reads = 20
	s := testserver.Start(t)
	a := trackingApp(t, plain(s), s.Admin, "hot")
	s.Drive(2000, testserver.Cmd("INCR", "hot")).AwaitStart()
	gets := calls("get", func() {
		for range reads {
			a.gets("hot", 1)()
			engine.Sleep(t.Context(), 120*time.Millisecond)
		}
	}, s)[0]
	if gets > reads/2 || gets < 2 {
		t.Errorf("%d of %d reads reached the server", gets, reads)
	}
}

func TestWritesAreAnnouncedOnlyWhileSomeFollowerDoesNotTrack(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	writer := trackingApp(t, plain(s), s.Admin, "hot")
	eventually(t, "it reports tracking", func() bool { return trackingSubscribers(s) == 1 })
	if !writer.status(s).Tracking {
		t.Error("its tap line does not report tracking")
	}
	write := func() { writer.Incr(t.Context(), "hot") }
	// Redis 6.2 counts a subcommand under its command.
	censuses := func() int64 { return s.Info().Calls["pubsub|numsub"] + s.Info().Calls["pubsub"] }
	before := censuses()
	published := calls("publish", func() {
		eventually(t, "it has counted the followers twice", func() bool {
			write()
			return censuses() >= before+2
		})
	}, s)
	if published[0] > 0 {
		t.Errorf("%d writes were announced, though every follower tracks", published[0])
	}

	// This is all that a writer can see of an older library.
	older := s.Admin.Subscribe(t.Context(), rule.DefaultPrefix.Control())
	defer func() { _ = older.Close() }()
	messages := older.Channel()
	eventually(t, "a write is announced", func() bool {
		write()
		return len(messages) > 0
	})
	if message := <-messages; !strings.Contains(message.Payload, `"changed":{"db":0,"key_base64":"aG90"`) {
		t.Errorf("the announcement is %s", message.Payload)
	}
}

func TestAFleetOfWritersTakesTurnsToAnnounce(t *testing.T) {
	t.Parallel()
	const writers, wanted = 12, 30
	s := testserver.Start(t, limitedUser(noTracking))
	var apps []*app
	for range writers {
		apps = append(apps, attach(t, asLimitedUser(s), Options{MaxStale: forEver}))
	}
	obey(t, s.Admin, testrule.New(rule.Cache, "hot", forEver), apps...)
	reader := apps[0]
	reader.awaitCached("hot", s)
	eventually(t, "one does not track", func() bool { return trackingSubscribers(s) == writers-1 })

	began, before := time.Now(), s.Info().Calls["publish"]
	eventually(t, "enough writes have been announced", func() bool {
		for _, a := range apps[1:] {
			a.Incr(t.Context(), "hot")
		}
		return s.Info().Calls["publish"]-before >= wanted
	})
	// At worst, all have announced at once, and are yet to wait for that.
	if least := (wanted - 2*writers) * 100 * time.Millisecond; time.Since(began) < least {
		t.Errorf("%d announcements took only %s", wanted, time.Since(began))
	}
	reader.awaitValue("hot", s.Do("GET hot"))
}

func TestAnOlderLibrarysAnnouncementIsHonoured(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET hot old")
	a := trackingApp(t, plain(s), s.Admin, "hot")
	a.awaitCached("hot", s)
	eventually(t, "the key is tracked", func() bool { return strings.Contains(s.Do("INFO stats"), "tracking_total_keys:1") })
	// Tracking is silent about this.
	s.Do("SWAPDB 0 1")
	s.Admin.Publish(t.Context(), rule.DefaultPrefix.Control(), `{"v":1,"changed":{"db":0,"key_base64":"aG90","by":"other"}}`)
	a.awaitValue("hot", "")
}

func TestProcessHonoursItsOwnAnnouncementForAnothersWrite(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t, limitedUser(noTracking))
	ctx, first, second := t.Context(), trackingApp(t, asLimitedUser(s), s.Admin, "hot"), attach(t, asLimitedUser(s), Options{})
	obey(t, s.Admin, testrule.New(rule.Cache, "hot", forEver), first, second)
	first.awaitCached("hot", s)
	eventually(t, "the first does not track", func() bool { return trackingSubscribers(s) == 1 })
	for round := range 8 {
		published := s.Info().Calls["publish"]
		eventually(t, "the turn is taken", func() bool {
			first.Set(ctx, "hot", "early", 0)
			return s.Info().Calls["publish"] > published
		})
		// Both now wait for the next turn, and only one of them announces.
		first.Set(ctx, "hot", "late", 0)
		first.Get(ctx, "hot")
		second.Set(ctx, "hot", round, 0)
		first.awaitValue("hot", fmt.Sprint(round))
	}
}

func TestWarmedKeyIsReadOnceAndALoaderStoresWhatIsMissing(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t)
	s.Do("SET hot v")
	a := trackingApp(t, plain(s), s.Admin, "other")
	a.awaitCached("other", s)
	_, err := NewLoader(a.heat, LoaderOptions[int64]{Prefix: "row:", Load: func(ctx context.Context, _ string) (int64, error) {
		engine.Sleep(ctx, 50*time.Millisecond)
		return 7, nil
	}})
	check(t, err)
	warm := func(key, keyType string) {
		r := testrule.New(rule.Cache, key, forEver)
		r.Load = &rule.Load{Type: keyType, ByMs: time.Now().Add(time.Minute).UnixMilli()}
		obey(t, s.Admin, r, a)
	}
	gets := calls("get", func() {
		warm("hot", "string")
		eventually(t, "it is cached and tracked", func() bool {
			replies, _ := a.heat.engine.Reads.CacheSize()
			return replies == 2 && strings.Contains(s.Do("INFO stats"), "tracking_total_keys:2")
		})
		a.wantGet("hot", "v")
	}, s)
	if gets[0] != 1 {
		t.Errorf("the key was fetched %d times", gets[0])
	}
	warm("row:1", "none")
	eventually(t, "the loader has stored it", func() bool { return s.Admin.Get(t.Context(), "row:1").Val() == "7" })
}

func TestProcessThatMayNotUnsubscribeStillStopsReportingTracking(t *testing.T) {
	t.Parallel()
	s := testserver.Start(t, limitedUser(noTracking+" -unsubscribe"))
	a := trackingApp(t, asLimitedUser(s), s.Admin, "hot")
	eventually(t, "it reports tracking, which it has yet to try", func() bool { return trackingSubscribers(s) == 1 })
	a.gets("hot", 1)()
	eventually(t, "it listens for announcements only", func() bool {
		return trackingSubscribers(s) == 0 && subscribers(s, rule.DefaultPrefix.Control()) == 1
	})
}
