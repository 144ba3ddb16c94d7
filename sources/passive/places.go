package passive

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"
)

// BackendMap knows which of a proxy's back ends has a key, with no need to know how the proxy hashes.
// It learns from the commands that are seen to be passed on, and else by asking. It is safe for concurrent use.
type BackendMap struct {
	mu   sync.Mutex
	seed maphash.Seed
	// Those that were seen are kept in two generations, by their hashes.
	seen, seenBefore map[uint64]string
	asked            map[string]*claims
}

type claims struct {
	backends []string
	used     bool
	checked  time.Time
}

// NewBackendMap knows of no key.
func NewBackendMap() *BackendMap {
	return &BackendMap{seed: maphash.MakeSeed(), seen: map[uint64]string{}, asked: map[string]*claims{}}
}

// Saw takes a command that the proxy has sent on.
func (p *BackendMap) Saw(key []byte, backend string) {
	const generation = 1 << 16
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.seen) >= generation {
		p.seen, p.seenBefore = map[uint64]string{}, p.seen
	}
	p.seen[maphash.Bytes(p.seed, key)] = backend
}

// Of is empty for a key that no back end is known to have, or that several have.
func (p *BackendMap) Of(key []byte) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	id := maphash.Bytes(p.seed, key)
	if backend := p.seen[id]; backend != "" {
		return backend
	} else if backend := p.seenBefore[id]; backend != "" {
		return backend
	}
	c := p.asked[string(key)]
	if c == nil {
		return ""
	}
	if c.used = true; len(c.backends) != 1 {
		return ""
	}
	return c.backends[0]
}

// Want has the back ends asked about a key, for as long as it is in use. It reports whether they are yet to be asked.
func (p *BackendMap) Want(key string) (isNew bool) {
	const most, longest = 64, 4 << 10
	p.mu.Lock()
	defer p.mu.Unlock()
	if isNew = p.asked[key] == nil && len(p.asked) < most && len(key) <= longest; isNew {
		p.asked[key] = &claims{checked: time.Now()}
	}
	return isNew
}

// Wanted lists the keys to ask a back end about.
func (p *BackendMap) Wanted() []string {
	const unusedFor = 20 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.asked, func(_ string, c *claims) bool {
		if c.used {
			c.used, c.checked = false, time.Now()
		}
		return time.Since(c.checked) > unusedFor
	})
	return slices.Sorted(maps.Keys(p.asked))
}

// Claim takes a back end's answer, and reports whether it has just become the key's place.
func (p *BackendMap) Claim(key, backend string, has bool) (placed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.asked[key]
	if c == nil || slices.Contains(c.backends, backend) == has {
		return false
	}
	if c.backends = slices.DeleteFunc(c.backends, func(other string) bool { return other == backend }); has {
		c.backends = append(c.backends, backend)
	}
	return has && len(c.backends) == 1
}
