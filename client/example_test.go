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
	"github.com/keyheat/keyheat/internal/redis/localserver"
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

func attach() (heat *client.Heat, stop func()) {
	rdb, stopServer := connect()
	heat, err := client.Attach(rdb, client.Options{})
	if err != nil {
		panic(err)
	}
	return heat, func() {
		_ = heat.Close()
		stopServer()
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

// An operator can split the counter over a cluster's nodes, with no change to this code.
func ExampleCounter() {
	heat, stop := attach()
	defer stop()

	ctx, views := context.Background(), heat.Counter("views:1001")
	if err := views.Add(ctx, 3); err != nil {
		panic(err)
	}
	fmt.Println(views.Value(ctx))
	// Output: 3 <nil>
}

func ExampleCounter_AddLater() {
	heat, stop := attach()
	defer stop()

	views := heat.Counter("views:1001")
	for range 1000 {
		if err := views.AddLater(1); err != nil {
			log.Print(err)
		}
	}
	// Close sends what is left.
	if err := heat.Close(); err != nil {
		log.Print(err)
	}
	fmt.Println(views.Value(context.Background()))
	// Output: 1000 <nil>
}

func ExampleStock() {
	heat, stop := attach()
	defer stop()

	ctx, kettles := context.Background(), heat.Stock("stock:1001")
	if err := kettles.PutBack(ctx, 5); err != nil {
		panic(err)
	}
	for _, order := range []int64{3, 3, 2} {
		fmt.Println(order, kettles.Take(ctx, order))
	}
	// Output:
	// 3 <nil>
	// 3 keyheat: sold out
	// 2 <nil>
}

func ExampleSet() {
	heat, stop := attach()
	defer stop()

	followers, err := heat.Set("followers:7", 8)
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	fmt.Println(followers.Add(ctx, "user:1", "user:2", "user:3"))
	fmt.Println(followers.Contains(ctx, "user:2"))
	// Output:
	// 3 <nil>
	// true <nil>
}

func ExampleSeries() {
	heat, stop := attach()
	defer stop()

	orders, err := heat.Series("orders", time.Minute, time.Hour)
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	if err := orders.Add(ctx, 2); err != nil {
		panic(err)
	}
	minutes, err := orders.Last(ctx, 2)
	fmt.Println(minutes[0]+minutes[1], err)
	// Output: 2 <nil>
}

func ExampleLoader() {
	heat, stop := attach()
	defer stop()

	database := map[string]string{"1001": "kettle"}
	products, err := client.NewLoader(heat, client.LoaderOptions[string]{
		Prefix: "product:",
		Load: func(_ context.Context, id string) (string, error) {
			fmt.Println("loading", id)
			if name, found := database[id]; found {
				return name, nil
			}
			return "", client.ErrAbsent
		},
	})
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	fmt.Println(products.Get(ctx, "1001"))
	fmt.Println(products.Get(ctx, "1001"))

	database["1001"] = "steel kettle"
	if err := products.Invalidate(ctx, "1001"); err != nil {
		log.Print(err)
	}
	fmt.Println(products.Get(ctx, "1001"))
	// Output:
	// loading 1001
	// kettle <nil>
	// kettle <nil>
	// loading 1001
	// steel kettle <nil>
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
