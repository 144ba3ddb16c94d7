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
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
)

// Heat is the package's attachment to one go-redis client.
type Heat struct {
	rdb    redis.UniversalClient
	config engine.Config
	engine *engine.Engine
	router *router

	// These serve the package's types.
	scripts scriptRunner
	layouts layouts
	buffer  *buffer
	loaders loaders

	closing sync.Once
}

var errAttached = errors.New("keyheat: this Redis client is attached already")

// Attach adds keyheat to rdb. It does not wait for the network, so its error is
// only ever for a wrong option, or a client that is attached already.
//
// Call it after adding other hooks, and before making clones with WithTimeout.
func Attach(rdb redis.UniversalClient, options Options) (*Heat, error) {
	if rdb == nil {
		return nil, errors.New("keyheat: the Redis client is nil")
	}
	config, err := options.config()
	if err != nil {
		return nil, fmt.Errorf("keyheat: %w", err)
	}
	// A hook cannot be removed, and one more would turn off some of the first attachment's remedies. So this comes first.
	if !attachedClients.add(rdb) {
		return nil, errAttached
	}
	h := &Heat{rdb: rdb, config: config, scripts: scriptRunner{rdb}}
	adapter := &adapter{rdb: rdb, loaders: &h.loaders}
	h.engine = engine.New(config, adapter)
	h.buffer = &buffer{heat: h}
	h.router = newRouter(h.engine, rdb, options.Fallback)
	adapter.engine = h.engine
	adapter.router = h.router

	rdb.AddHook(h.router)
	if !h.router.findOwnChains() {
		// It is a clone of a client that is attached.
		h.engine.Close()
		attachedClients.remove(rdb)
		return nil, errAttached
	}
	servers := meterServers(h.engine, rdb, options.Sentinel)
	// Adding a meter has built the chains anew.
	h.router.findOwnChains()
	h.router.attached.Store(true)
	h.engine.Start(servers)
	return h, nil
}

// Close sends the last counts and invalidations, and ends the package's
// goroutines and connections. The Redis client stays open, and works as before, so
// close this first. The error is for buffered counts that may have been lost.
func (h *Heat) Close() (err error) {
	h.closing.Do(func() {
		err = h.buffer.close()
		h.engine.Close()
		h.loaders.forgetAll()
		attachedClients.remove(h.rdb)
	})
	return err
}

// attachedClients holds the clients that have an attachment which is not closed.
var attachedClients clientSet

// clientSet knows a client by its options, which are its own, and the same through any type that embeds it.
type clientSet struct{ byOptions sync.Map }

// identityOf returns nil for a client that does not show its options.
func identityOf(rdb redis.UniversalClient) any {
	switch client := rdb.(type) {
	case clusterClient:
		return client.Options()
	case ringClient:
		return client.Options()
	case singleClient:
		return client.Options()
	}
	return nil
}

// add reports whether the client was not in the set.
func (s *clientSet) add(rdb redis.UniversalClient) bool {
	identity := identityOf(rdb)
	if identity == nil {
		return true
	}
	_, present := s.byOptions.LoadOrStore(identity, true)
	return !present
}

func (s *clientSet) remove(rdb redis.UniversalClient) { s.byOptions.Delete(identityOf(rdb)) }
