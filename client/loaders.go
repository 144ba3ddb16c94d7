package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// anyLoader is what the rest of the package needs of a Loader, whatever its type.
type anyLoader interface {
	owns(key string) bool
	forget(key string)
	forgetAll()
	// replaysMissed reports whether it finds out for itself what was invalidated while it was cut off.
	replaysMissed() bool
	warm(ctx context.Context, key string) error
}

type loaders struct {
	mu  sync.RWMutex
	all []anyLoader
}

func (l *loaders) add(loader anyLoader) error {
	const most = 1024
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.all) >= most {
		return fmt.Errorf("keyheat: there are %d loaders already: make one for each kind of value, and keep it", most)
	}
	l.all = append(l.all, loader)
	return nil
}

func (l *loaders) list() []anyLoader {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.all
}

func (l *loaders) owning(key string) []anyLoader {
	return slices.DeleteFunc(slices.Clone(l.list()), func(loader anyLoader) bool { return !loader.owns(key) })
}

func (l *loaders) forget(key string) {
	for _, loader := range l.list() {
		if loader.owns(key) {
			loader.forget(key)
		}
	}
}

func (l *loaders) forgetAll() {
	for _, loader := range l.list() {
		loader.forgetAll()
	}
}

// forgetUnlessReplayed is for when invalidations on Pub/Sub may have been missed.
func (l *loaders) forgetUnlessReplayed() {
	for _, loader := range l.list() {
		if !loader.replaysMissed() {
			loader.forgetAll()
		}
	}
}
