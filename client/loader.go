package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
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
}

// Loader is a two-level cache: this process's memory, then Redis, then the application's
// Load. Redis holds JSON. Make one for each kind of value, and keep it.
type Loader[T any] struct {
	heat    *Heat
	options LoaderOptions[T]
	local   *otter.Cache[string, *loaded[T]]
	again   *secondDeletes

	mu      sync.Mutex
	flights map[string]*fetch[T]
}

type loaded[T any] struct {
	value T
	// err is nil or ErrAbsent, in one that is kept.
	err   error
	bytes int
	until instant
	hits  localHits
}

// fetch is one trip to Redis, and perhaps to Load, for all who wait.
type fetch[T any] struct {
	done   chan struct{}
	result *loaded[T]
	// overtaken is set by an invalidation: the result is good only for those who asked before it.
	// One that waits for the fetch before it has read nothing yet, and is not overtaken.
	overtaken, waiting bool
}

// NewLoader returns an error only for a wrong option. Its local cache takes up to the Heat's CacheBytes.
func NewLoader[T any](h *Heat, options LoaderOptions[T]) (*Loader[T], error) {
	o := &options
	if o.Prefix == "" || o.Load == nil || min(o.TTL, o.AbsentTTL, o.LocalTTL, o.DeleteAgainAfter, o.LoadTimeout) < 0 {
		return nil, errors.New("keyheat: a loader needs a Prefix and a Load, and no negative time")
	}
	o.TTL, o.LocalTTL, o.LoadTimeout = cmp.Or(o.TTL, 10*time.Minute), cmp.Or(o.LocalTTL, 2*time.Second), cmp.Or(o.LoadTimeout, 10*time.Second)
	o.AbsentTTL, o.DeleteAgainAfter = cmp.Or(o.AbsentTTL, min(o.TTL, 30*time.Second)), cmp.Or(o.DeleteAgainAfter, time.Second)
	l := &Loader[T]{heat: h, options: options, flights: map[string]*fetch[T]{}}
	l.local = otter.Must(&otter.Options[string, *loaded[T]]{
		MaximumWeight: uint64(h.options.CacheBytes),
		Weigher:       func(key string, v *loaded[T]) uint32 { return uint32(len(key) + v.bytes + 200) },
	})
	if err := h.loaders.add(l); err != nil {
		return nil, err
	}
	l.again = h.newSecondDeletes(o.DeleteAgainAfter)
	return l, nil
}

// Get returns the value, or ErrAbsent, or the error of Load. Callers share the value, so they must not change it.
// If Redis does not answer in half a second, it goes on to Load.
func (l *Loader[T]) Get(ctx context.Context, id string) (value T, err error) {
	key := l.options.Prefix + id
	if v, found := l.local.GetIfPresent(key); found && now() < v.until {
		l.heat.countHit(&v.hits)
		return v.value, v.err
	}
	f := l.join(ctx, key)
	select {
	case <-f.done:
		return f.result.value, f.result.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (l *Loader[T]) join(ctx context.Context, key string) *fetch[T] {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.flights[key]
	if before != nil && !before.overtaken {
		return before
	}
	f := &fetch[T]{done: make(chan struct{})}
	// Another fetch may have ended since the caller looked.
	if v, found := l.local.GetIfPresent(key); found && now() < v.until {
		f.result = v
		close(f.done)
		return f
	}
	l.flights[key], f.waiting = f, before != nil
	go func() {
		defer close(f.done)
		if before != nil {
			<-before.done
			l.mu.Lock()
			f.waiting = false
			l.mu.Unlock()
		}
		l.land(key, f, l.fetch(context.WithoutCancel(ctx), key, f))
	}()
	return f
}

func (l *Loader[T]) land(key string, f *fetch[T], v *loaded[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.result, v.hits.key = v, key; l.flights[key] == f {
		delete(l.flights, key)
	}
	// After Close, no invalidation would be heard.
	if !f.overtaken && v.until > now() && int64(v.bytes) <= l.heat.options.MaxValueBytes && l.heat.ctx.Err() == nil {
		l.local.Set(key, v)
	}
}

func (l *Loader[T]) fetch(ctx context.Context, key string, f *fetch[T]) *loaded[T] {
	asked := now()
	stored := l.heat.readStored(ctx, key)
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
	l.mu.Lock()
	overtaken := f.overtaken
	l.mu.Unlock()
	if errors.Is(stored.err, redis.Nil) && !overtaken {
		// What another process has stored meanwhile is no older. If this fails, the next reader loads again.
		l.heat.problems.addRefusal("a loader cannot fill Redis", l.heat.router.client.SetNX(ctx, key, text, ttl).Err())
	}
	v.bytes, v.until = len(text), now()+min(l.options.LocalTTL, ttl/3)
	return v
}

// decode takes the empty string for an absence, since no JSON is empty.
func (l *Loader[T]) decode(key, text string, asked instant, left time.Duration) *loaded[T] {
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
	if v.err = err; err == nil {
		v.value = value
		text, v.err = json.Marshal(value)
	}
	return v, text
}

// Invalidate is for after a write to the source of truth. It deletes the value from Redis and from
// this process, and tells the others. After DeleteAgainAfter, or on Close, it does so once more, for
// a reader that had loaded the old value and was slow to store it.
func (l *Loader[T]) Invalidate(ctx context.Context, id string) error {
	key := l.options.Prefix + id
	l.again.add(key)
	return l.heat.invalidate(ctx, key)
}

func (l *Loader[T]) owns(key string) bool { return strings.HasPrefix(key, l.options.Prefix) }

func (l *Loader[T]) forget(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.flights[key]; f != nil && !f.waiting {
		f.overtaken = true
	}
	l.local.Invalidate(key)
}

func (l *Loader[T]) forgetAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.local.InvalidateAll()
}

func (l *Loader[T]) warm(ctx context.Context, key string) error {
	if _, err := l.Get(ctx, strings.TrimPrefix(key, l.options.Prefix)); !errors.Is(err, ErrAbsent) {
		return err
	}
	return nil
}
