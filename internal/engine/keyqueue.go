package engine

import (
	"maps"
	"slices"
	"sync"
)

// keyQueue is a set of keys that wait for a goroutine. It holds each key once, so the number of rules bounds it.
type keyQueue struct {
	// ready receives after a push.
	ready chan struct{}
	mu    sync.Mutex
	keys  map[string]*Key
}

func newKeyQueue() keyQueue {
	return keyQueue{ready: make(chan struct{}, 1), keys: map[string]*Key{}}
}

// push ignores a key that has no rule left.
func (q *keyQueue) push(key *Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !key.removed.Load() {
		q.keys[key.Name] = key
		TrySend(q.ready, struct{}{})
	}
}

func (q *keyQueue) takeAll() []*Key {
	q.mu.Lock()
	defer q.mu.Unlock()
	keys := slices.Collect(maps.Values(q.keys))
	clear(q.keys)
	return keys
}

func (q *keyQueue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.keys) == 0
}
