package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/client"
	"github.com/keyheat/keyheat/internal/localserver"
)

// connect starts a server for an example, and returns a client of it.
func connect() (rdb *redis.Client, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	server, err := localserver.Start(context.Background(), localserver.Options{Dir: dir})
	if err != nil {
		panic(err)
	}
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr})
	return rdb, func() {
		_ = rdb.Close()
		server.Stop()
		_ = os.RemoveAll(dir)
	}
}

func ExampleAttach() {
	rdb, stop := connect()
	defer stop()

	heat, err := client.Attach(rdb, client.Options{App: "shop"})
	if err != nil {
		panic(err)
	}
	defer heat.Close()

	ctx := context.Background()
	rdb.Set(ctx, "product:1001", "kettle", time.Hour)
	fmt.Println(rdb.Get(ctx, "product:1001").Val())
	// Output: kettle
}

// The application decides what an operator's rules may do to it.
func ExampleOptions() {
	rdb, stop := connect()
	defer stop()

	heat, err := client.Attach(rdb, client.Options{
		Accept:     []client.Kind{client.Cache},
		Never:      []string{"lock:*", "balance:*"},
		MaxStale:   2 * time.Second,
		CacheBytes: 8 << 20,
		OnError:    func(err error) { log.Print(err) },
	})
	if err != nil {
		panic(err)
	}
	defer heat.Close()

	fmt.Println(errors.Is(rdb.Get(context.Background(), "lock:order:7").Err(), redis.Nil))
	// Output: true
}

// An application that accepts limits has a degraded answer for the reads that are shed.
func ExampleLimitError() {
	rdb, stop := connect()
	defer stop()
	ctx := context.Background()
	// An operator has limited the key "feed" to one read a second.
	rdb.HSet(ctx, "keyheat:rules:{a}", "limit:feed", fmt.Sprintf(
		`{"v":1,"kind":"limit","key_base64":"ZmVlZA==","rev":1,"expires_at_ms":%d,"rate":1}`, time.Now().Add(time.Minute).UnixMilli()))

	heat, err := client.Attach(rdb, client.Options{Accept: []client.Kind{client.Limit}})
	if err != nil {
		panic(err)
	}
	defer heat.Close()

	// No page is asked for twice, so none has a last known value.
	for page := range int64(100_000) {
		err := rdb.LRange(ctx, "feed", 10*page, 10*page+9).Err()
		if limited, shed := errors.AsType[*client.LimitError](err); shed {
			fmt.Println("showing a static page in place of", limited.Key)
			break
		}
	}
	// Output: showing a static page in place of feed
}
