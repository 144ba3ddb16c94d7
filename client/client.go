// Package client lets a go-redis application show keyheat its hot keys, and
// follow the rules that take a hot key off its node.
//
//	heat, err := client.Attach(rdb, client.Options{App: "shop", Tap: "unix:///run/keyheat.sock"})
//	if err != nil {
//		return err
//	}
//	defer heat.Close()
//
// The application's calls stay as they are. When the tap, a rule or a copy
// fails, a command goes to the original key as if the package were absent.
package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// Heat is the package's attachment to one go-redis client.
type Heat struct {
	options Options
	prefix  rule.Prefix
	// id tells this attachment's broadcasts from others'.
	id string
	// readsReplicas is set for a cluster client that sends reads to replicas.
	readsReplicas bool

	commands commandTable
	servers  servers
	sides    sides
	clock    serverClock
	problems problems

	router   router
	book     rulebook
	cache    localCache
	written  writtenKeys
	tally    *tally
	requests chan request

	layouts layouts
	buffer  buffer
	loaders loaders
	hitKeys chan *localHits

	// ruled holds the keys that have a rule. It is nil if none has.
	ruled    atomic.Pointer[ruledKeys]
	counting atomic.Bool

	ctx      context.Context
	stop     context.CancelFunc
	spawning sync.RWMutex
	running  sync.WaitGroup
	closing  sync.Once
}

// Attach adds keyheat to rdb. It does not wait for the network, so its error is
// only ever for a wrong option, or a client that is attached already.
//
// Call it after adding other hooks, and before making clones with WithTimeout.
func Attach(rdb redis.UniversalClient, options Options) (*Heat, error) {
	if rdb == nil {
		return nil, errors.New("keyheat: the Redis client is nil")
	}
	if err := options.complete(); err != nil {
		return nil, fmt.Errorf("keyheat: %w", err)
	}
	h := &Heat{
		options: options, prefix: rule.Prefix(options.Prefix), id: rand.Text(),
		tally: newTally(), requests: make(chan request), hitKeys: make(chan *localHits, trackedKeys),
	}
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.commands.init()
	h.problems.init()
	h.book.init()
	h.written.init()
	h.cache.init(options.CacheBytes)
	h.clock.set(time.Now(), now())

	h.router.heat, h.router.client = h, rdb
	rdb.AddHook(&h.router)
	if !h.router.findOwnChains() {
		h.stop()
		return nil, errors.New("keyheat: this Redis client is attached already")
	}
	h.servers = h.meterServers(rdb)
	// Adding a meter has built the chains anew.
	h.router.findOwnChains()
	h.router.attached.Store(true)

	h.spawn(h.tellProblems)
	h.spawn(h.report)
	h.spawn(h.learnCommands)
	h.spawn(h.keepRules)
	h.spawn(h.announceWrites)
	return h, nil
}

// Close sends the last counts and invalidations, and ends the package's
// goroutines and connections. The Redis client stays open, and works as before, so
// close this first. The error is for buffered counts that may have been lost.
func (h *Heat) Close() (err error) {
	h.closing.Do(func() {
		err = h.closeBuffer()
		defer h.loaders.forgetAll()
		h.announce()
		h.spawning.Lock()
		h.stop()
		h.spawning.Unlock()
		h.sides.close()

		// A call on the application's own client ends only by that client's timeouts.
		ended := make(chan struct{})
		go func() { h.running.Wait(); close(ended) }()
		select {
		case <-ended:
		case <-time.After(2 * time.Second):
		}
	})
	return err
}

// spawn runs a task that Close waits for. After Close it runs none.
func (h *Heat) spawn(task func()) {
	h.spawning.RLock()
	defer h.spawning.RUnlock()
	if h.ctx.Err() == nil {
		h.running.Go(task)
	}
}
