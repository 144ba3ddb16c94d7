package passive

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"
)

// BackendMap records which of a proxy's backends has each key, without knowing how the proxy hashes. It learns from
// captured commands that the proxy forwards, or else from asking the backends. It is safe for concurrent use.
type BackendMap struct {
	mu   sync.Mutex
	seed maphash.Seed
	// seen and seenBefore are two generations of forwarded keys, by hash. Dropping the older one bounds their size.
	seen, seenBefore map[uint64]string
	// asked holds the keys that the backends are asked about.
	asked map[string]*keyOwners
}

// keyOwners is the backends' answers about one key.
type keyOwners struct {
	// backends are those that have the key.
	backends []string
	// used is set by each lookup, and checked is when it was last found set.
	used    bool
	checked time.Time
}

// NewBackendMap returns an empty map.
func NewBackendMap() *BackendMap {
	return &BackendMap{seed: maphash.MakeSeed(), seen: map[uint64]string{}, asked: map[string]*keyOwners{}}
}

// Observe records that the proxy forwarded a command on the key to that backend.
func (m *BackendMap) Observe(key []byte, backend string) {
	const generation = 1 << 16
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.seen) >= generation {
		m.seen, m.seenBefore = map[uint64]string{}, m.seen
	}
	m.seen[maphash.Bytes(m.seed, key)] = backend
}

// Of returns the backend that has the key, or "" if none is known to or several have it.
func (m *BackendMap) Of(key []byte) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := maphash.Bytes(m.seed, key)
	if backend := m.seen[id]; backend != "" {
		return backend
	} else if backend := m.seenBefore[id]; backend != "" {
		return backend
	}
	c := m.asked[string(key)]
	if c == nil {
		return ""
	}
	c.used = true
	if len(c.backends) != 1 {
		return ""
	}
	return c.backends[0]
}

// Track adds a key to those that the backends are asked about, for as long as it is in use. It reports whether it was added.
func (m *BackendMap) Track(key string) (isNew bool) {
	const most, longest = 64, 4 << 10
	m.mu.Lock()
	defer m.mu.Unlock()
	isNew = m.asked[key] == nil && len(m.asked) < most && len(key) <= longest
	if isNew {
		m.asked[key] = &keyOwners{checked: time.Now()}
	}
	return isNew
}

// Tracked lists the keys to ask a backend about, and forgets those that are no longer in use.
func (m *BackendMap) Tracked() []string {
	const unusedFor = 20 * time.Second
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.asked, func(_ string, c *keyOwners) bool {
		if c.used {
			c.used = false
			c.checked = time.Now()
		}
		return time.Since(c.checked) > unusedFor
	})
	return slices.Sorted(maps.Keys(m.asked))
}

// RecordAnswer records whether a backend has a key, and reports whether it has just become the only one that does.
func (m *BackendMap) RecordAnswer(key, backend string, has bool) (placed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.asked[key]
	if c == nil || slices.Contains(c.backends, backend) == has {
		return false
	}
	c.backends = slices.DeleteFunc(c.backends, func(other string) bool { return other == backend })
	if has {
		c.backends = append(c.backends, backend)
	}
	return has && len(c.backends) == 1
}
