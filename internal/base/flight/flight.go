// Package flight lets concurrent callers share one request, which is known as single flight.
// Unlike x/sync's singleflight, it lets a caller pass over a request that is too old for it, and begin a newer one.
package flight

import "sync"

// Flight is a request that is under way. Its leader carries it out, and the callers that have joined it wait.
type Flight[V any] struct {
	// Value is what the leader and the others share. Only what is set before Complete is theirs to read afterwards.
	Value V
	done  chan struct{}
}

// Done is closed once the flight is complete.
func (f *Flight[V]) Done() <-chan struct{} { return f.done }

// IsDone reports whether the flight is complete.
func (f *Flight[V]) IsDone() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// Group holds the latest flight for each key. The zero value is ready, and safe for concurrent use.
// It is locked while it calls the functions that it is given.
type Group[K comparable, V any] struct {
	mu      sync.Mutex
	flights map[K]*Flight[V]
}

// Join returns the key's flight if there is one that canJoin accepts. Otherwise the caller leads a new flight, and must
// complete it. begin makes that flight's value, given the flight that it replaces, which may be nil.
func (g *Group[K, V]) Join(key K, canJoin func(V) bool, begin func(replaced *Flight[V]) V) (f *Flight[V], leads bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	current := g.flights[key]
	if current != nil && canJoin(current.Value) {
		return current, false
	}
	if g.flights == nil {
		g.flights = map[K]*Flight[V]{}
	}
	f = &Flight[V]{Value: begin(current), done: make(chan struct{})}
	g.flights[key] = f
	return f, true
}

// Visit calls visit with the value of the key's flight, if it has one.
func (g *Group[K, V]) Visit(key K, visit func(V)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.flights[key]; f != nil {
		visit(f.Value)
	}
}

// Complete ends a flight. It first calls store, unless a later flight has replaced this one, and so has the later result.
// A caller that leads the next flight therefore finds what was stored.
func (g *Group[K, V]) Complete(key K, f *Flight[V], store func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.flights[key] == f {
		store()
		delete(g.flights, key)
	}
	close(f.done)
}
