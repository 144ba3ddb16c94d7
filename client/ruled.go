package client

import (
	"sync/atomic"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// ruledKeys is the keys that have rules, by name. It never changes once it is made.
type ruledKeys map[string]*ruledKey

// ruledKey lasts for as long as its key has any rule.
type ruledKey struct {
	name  string
	rules atomic.Pointer[keyRules]
	// generation grows with each write that is heard of. A reply is good only
	// in the generation in which it was asked for.
	generation atomic.Uint64
	// wroteAt is when this process last wrote the key.
	wroteAt     atomicInstant
	unannounced atomic.Bool
	// oftenEmpty is set while its replies look like those for a missing key.
	oftenEmpty  atomic.Bool
	local, shed atomic.Int64
}

// keyRules is a key's leases. Those that it lacks are nil.
type keyRules struct{ cache, copies, replicas, limit, merge *lease }

func (r keyRules) with(l *lease) keyRules {
	switch l.Kind {
	case rule.Cache:
		r.cache = l
	case rule.Copies:
		r.copies = l
	case rule.ReplicaReads:
		r.replicas = l
	case rule.Limit:
		r.limit = l
	case rule.Merge:
		r.merge = l
	}
	return r
}

// inForce needs no goroutine to have noticed the end of a lease.
func (h *Heat) inForce(l *lease, at instant) bool {
	return l != nil && h.clock.unixMs(at) < l.ExpiresMs
}

func (keys *ruledKeys) find(name string) *ruledKey {
	if keys == nil {
		return nil
	}
	return (*keys)[name]
}

// eachWritten visits the keys that a command may change.
func (keys *ruledKeys) eachWritten(c *command, args []any, visit func(*ruledKey)) {
	visitNamed := func(name string, write bool) {
		if key := (*keys)[name]; key != nil && write {
			visit(key)
		}
	}
	switch {
	case c.wipes:
		for _, key := range *keys {
			visit(key)
		}
	case c == unknownCommand:
		for _, arg := range args {
			name, isText := arg.(string)
			visitNamed(name, isText)
		}
	case c.mayWrite:
		c.eachKey(args, visitNamed)
	}
}

func (h *Heat) setRuled(rules map[string]keyRules) {
	old, keys, kept := h.ruled.Load(), make(ruledKeys, len(rules)), 0
	for name, leases := range rules {
		key := old.find(name)
		if key == nil {
			key = &ruledKey{name: name}
		} else {
			kept++
		}
		key.rules.Store(&leases)
		keys[name] = key
	}
	if len(keys) == 0 {
		h.ruled.Store(nil)
	} else {
		h.ruled.Store(&keys)
	}
	if old != nil && kept < len(*old) {
		h.cache.keepOnly(keys)
	}
}

func (h *Heat) forgetCached() {
	h.loaders.forgetAll()
	if keys := h.ruled.Load(); keys != nil {
		for _, key := range *keys {
			key.generation.Add(1)
		}
	}
}
