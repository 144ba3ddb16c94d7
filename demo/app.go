package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/client"
)

const (
	appInstances = 4
	// checkoutWorkers is how many purchases an instance makes at a time.
	checkoutWorkers = 2
	// ordinaryVisits is the visits a second on an ordinary day, over all instances.
	ordinaryVisits = 24_000
	// Visits go out in pipelines, which keeps the demo light on a small machine.
	pipelineEvery = 4 * time.Millisecond
	// An instance that falls further behind than this does not try to catch up.
	longestCatchUp = 50 * time.Millisecond
)

func instanceName(number int) string { return fmt.Sprint("web-", number+1) }

func connect(addr string, instance int) *redis.ClusterClient {
	dialer := net.Dialer{Timeout: time.Second}
	if runtime.GOOS == "linux" {
		// Linux has all of 127/8, so each instance can be a host of its own.
		dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(11+instance))}
	}
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{addr}, Dialer: dialer.DialContext, PoolSize: 2 + checkoutWorkers, ClientName: instanceName(instance),
	})
}

// runApp is one instance of the shop's application, until ctx ends.
func (d *Demo) runApp(ctx context.Context, rdb *redis.ClusterClient, heat *client.Heat, number int) {
	v := newVisit(ctx, rdb.Pipeline(), uint64(number))
	var selling sync.WaitGroup
	defer selling.Wait()
	defer close(v.buyers)
	for range checkoutWorkers {
		selling.Go(func() {
			for range v.buyers {
				_ = heat.Stock(stockKey).Take(ctx, 1) // the shop carries on after errors
			}
		})
	}
	for last := time.Now(); ctx.Err() == nil; {
		time.Sleep(time.Until(last.Add(pipelineEvery/2 + rand.N(pipelineEvery))))
		now := time.Now()
		share := min(now.Sub(last), longestCatchUp).Seconds() / appInstances
		last = now

		v.runSteps(now)
		scenario := d.active.Load()
		extra := scenario.extra(now)
		total := ordinaryVisits + extra
		for range int(total*share + rand.Float64()) {
			if rand.Float64()*total < extra {
				scenario.visit(v)
			} else {
				v.browse()
			}
		}
		// Someone may well kill a node to see what keyheat shows. The shop carries on.
		_, _ = v.pipe.Exec(ctx)
	}
}
