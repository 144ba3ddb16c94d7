package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/flight"
	"github.com/keyheat/keyheat/internal/engine"
)

// ErrAbsent is what a Loader's Load returns for a value that does not exist, and what Get then returns.
var ErrAbsent = errors.New("keyheat: there is no such value")

// LoaderOptions says how to load and keep one kind of value. Prefix and Load are required.
type LoaderOptions[T any] struct {
	// Prefix and an id make a key, such as "product:" and "1001".
	Prefix string
	// Load reads from the source of truth. Its context ends after LoadTimeout, and not with any one caller's.
	Load func(ctx context.Context, id string) (T, error)

	// TTL is how long Redis keeps a value, and AbsentTTL an absence, each less up to a tenth at random.
	// The defaults are 10 minutes and 30 seconds.
	TTL, AbsentTTL time.Duration
	// LocalTTL is how long this process keeps either, but never over a third of what is left in Redis. The default is 2 s.
	LocalTTL time.Duration
	// DeleteAgainAfter should be longer than Load takes. The default is 1 s.
	DeleteAgainAfter time.Duration
	// LoadTimeout is 10 s by default.
	LoadTimeout time.Duration

	// Stream, if set, names a Redis Stream that also carries the invalidations. A process that was cut off then replays
	// those that it missed, and any program can invalidate a key with one XADD. Each such loader holds one connection.
	Stream string
	// StreamLength is about how many entries the stream keeps. The default is 10,000.
	StreamLength int64
}

// Loader is a two-level cache: this process's memory, then Redis, then the application's
// Load. Redis holds JSON. Make one for each kind of value, and keep it.
type Loader[T any] struct {
	engine      *engine.Engine
	options     LoaderOptions[T]
	maxBytes    int64
	local       *otter.Cache[string, *loaded[T]]
	fetches     flight.Group[string, *fetch[T]]
	store       loaderStore
	invalidator *loaderInvalidator
}

type loaded[T any] struct {
	value T
	// err is nil or ErrAbsent, in one that is kept.
	err   error
	bytes int
	until engine.Instant
	hits  engine.LocalHits
}

// fetch is one trip to Redis, and perhaps to Load, for all who wait.
type fetch[T any] struct {
	// after is the overtaken fetch that this one waits for, or nil. Until then it has read nothing, and cannot be overtaken.
	after *flight.Flight[*fetch[T]]
	// overtaken is set by an invalidation: the result is good only for those who asked before it.
	overtaken atomic.Bool
	result    *loaded[T]
}

// NewLoader returns an error only for a wrong option. Its local cache takes up to the Heat's CacheBytes.
func NewLoader[T any](h *Heat, options LoaderOptions[T]) (*Loader[T], error) {
	o := &options
	if o.Prefix == "" || o.Load == nil || min(o.TTL, o.AbsentTTL, o.LocalTTL, o.DeleteAgainAfter, o.LoadTimeout) < 0 || o.StreamLength < 0 {
		return nil, errors.New("keyheat: a loader needs a Prefix and a Load, and no negative time or length")
	}
	o.TTL = cmp.Or(o.TTL, 10*time.Minute)
	o.AbsentTTL = cmp.Or(o.AbsentTTL, min(o.TTL, 30*time.Second))
	o.LocalTTL = cmp.Or(o.LocalTTL, 2*time.Second)
	o.LoadTimeout = cmp.Or(o.LoadTimeout, 10*time.Second)
	l := &Loader[T]{engine: h.engine, options: options, maxBytes: h.config.MaxValueBytes, store: loaderStore{h.rdb, h.engine.Problems}}
	l.local = otter.Must(&otter.Options[string, *loaded[T]]{
		MaximumWeight: uint64(h.config.CacheBytes),
		Weigher:       func(key string, v *loaded[T]) uint32 { return uint32(len(key) + v.bytes + 200) },
	})
	if err := h.loaders.add(l); err != nil {
		return nil, err
	}
	l.invalidator = newLoaderInvalidator(h, cmp.Or(o.DeleteAgainAfter, time.Second))
	if o.Stream != "" {
		l.invalidator.stream = &invalidationStream{
			heat: h, invalidator: l.invalidator, loader: l, name: o.Stream, prefix: o.Prefix, length: cmp.Or(o.StreamLength, 10_000),
		}
		h.engine.Tasks.Go(l.invalidator.stream.follow)
	}
	return l, nil
}

// Get returns the value, or ErrAbsent, or the error of Load. Callers share the value, so they must not change it.
// If Redis does not answer in half a second, it goes on to Load.
func (l *Loader[T]) Get(ctx context.Context, id string) (value T, err error) {
	key := l.options.Prefix + id
	if v := l.fresh(key); v != nil {
		l.engine.Counter.CountHit(&v.hits)
		return v.value, v.err
	}
	f := l.join(ctx, key)
	select {
	case <-f.Done():
		return f.Value.result.value, f.Value.result.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// join returns the key's fetch, which it begins unless one is under way that no invalidation has overtaken.
func (l *Loader[T]) join(ctx context.Context, key string) *flight.Flight[*fetch[T]] {
	canJoin := func(f *fetch[T]) bool { return !f.overtaken.Load() }
	f, leads := l.fetches.Join(key, canJoin, func(overtaken *flight.Flight[*fetch[T]]) *fetch[T] { return &fetch[T]{after: overtaken} })
	if leads {
		go l.lead(context.WithoutCancel(ctx), key, f)
	}
	return f
}

// fresh returns nil unless this process's memory has a value that is young enough.
func (l *Loader[T]) fresh(key string) *loaded[T] {
	if v, found := l.local.GetIfPresent(key); found && engine.Now() < v.until {
		return v
	}
	return nil
}

func (l *Loader[T]) lead(ctx context.Context, key string, f *flight.Flight[*fetch[T]]) {
	own := f.Value
	if own.after != nil {
		<-own.after.Done()
		l.fetches.Visit(key, func(*fetch[T]) { own.after = nil })
	}
	// Another fetch may have ended since the caller looked.
	own.result = l.fresh(key)
	if own.result == nil {
		own.result = l.fetch(ctx, key, own)
		own.result.hits.Key = key
	}
	l.fetches.Complete(key, f, func() {
		// After Close, no invalidation would be heard.
		v, open := own.result, l.engine.Tasks.Context().Err() == nil
		if open && !own.overtaken.Load() && v.until > engine.Now() && int64(v.bytes) <= l.maxBytes {
			l.local.Set(key, v)
		}
	})
}

func (l *Loader[T]) fetch(ctx context.Context, key string, f *fetch[T]) *loaded[T] {
	asked := engine.Now()
	stored := l.store.read(ctx, key)
	switch {
	case stored.err == nil:
		return l.decode(key, stored.text, asked, stored.left)
	case redis.HasErrorPrefix(stored.err, "WRONGTYPE"):
		return &loaded[T]{err: fmt.Errorf("keyheat: %.80q is not a loader's key: %w", key, stored.err)}
	}

	v, text := l.load(ctx, key)
	if v.err != nil && !errors.Is(v.err, ErrAbsent) {
		return v
	}
	ttl := l.options.TTL
	if v.err != nil {
		ttl = l.options.AbsentTTL
	}
	ttl = max(ttl-rand.N(ttl/10+1), time.Millisecond)
	if errors.Is(stored.err, redis.Nil) && !f.overtaken.Load() {
		l.store.fill(ctx, key, text, ttl)
	}
	v.bytes = len(text)
	v.until = engine.Now() + min(l.options.LocalTTL, ttl/3)
	return v
}

// decode takes the empty string for an absence, since no JSON is empty.
func (l *Loader[T]) decode(key, text string, asked engine.Instant, left time.Duration) *loaded[T] {
	v := &loaded[T]{bytes: len(text), until: asked + l.options.LocalTTL}
	if left != -1 { // go-redis's value for no expiry
		v.until = min(v.until, asked+left/3)
	}
	if text == "" {
		v.err = ErrAbsent
	} else if err := json.Unmarshal([]byte(text), &v.value); err != nil {
		return &loaded[T]{err: fmt.Errorf("keyheat: %.80q does not hold a %T as JSON", key, v.value)}
	}
	return v
}

// load turns a panic into an error, since no caller's goroutine is there to take it.
func (l *Loader[T]) load(ctx context.Context, key string) (v *loaded[T], text []byte) {
	ctx, cancel := context.WithTimeout(ctx, l.options.LoadTimeout)
	defer cancel()
	v = &loaded[T]{}
	defer func() {
		if cause := recover(); cause != nil {
			v.err = fmt.Errorf("keyheat: Load panicked: %v", cause)
		}
	}()
	value, err := l.options.Load(ctx, strings.TrimPrefix(key, l.options.Prefix))
	v.err = err
	if err == nil {
		v.value = value
		text, v.err = json.Marshal(value)
	}
	return v, text
}

// Invalidate is for after a write to the source of truth. It deletes the value from Redis and from
// this process, and tells the others. After DeleteAgainAfter, or on Close, it does so once more, for
// a reader that had loaded the old value and was slow to store it.
func (l *Loader[T]) Invalidate(ctx context.Context, id string) error {
	return l.invalidator.invalidate(ctx, l.options.Prefix+id)
}

func (l *Loader[T]) owns(key string) bool { return strings.HasPrefix(key, l.options.Prefix) }

func (l *Loader[T]) replaysMissed() bool { return l.options.Stream != "" }

func (l *Loader[T]) forget(key string) {
	l.fetches.Visit(key, func(f *fetch[T]) {
		if f.after == nil {
			f.overtaken.Store(true)
		}
	})
	l.local.Invalidate(key)
}

func (l *Loader[T]) forgetAll() { l.local.InvalidateAll() }

func (l *Loader[T]) warm(ctx context.Context, key string) error {
	if _, err := l.Get(ctx, strings.TrimPrefix(key, l.options.Prefix)); !errors.Is(err, ErrAbsent) {
		return err
	}
	return nil
}
