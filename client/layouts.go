package client

import (
	"maps"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/split"
)

// layouts remembers the parts of the keys that are split. Being out of date does no harm, as a folded part takes no write.
type layouts struct {
	mu    sync.RWMutex
	byKey map[string]layout
}

type layout struct {
	parts []split.Part
	until engine.Instant
}

// get returns no parts if they are due to be asked for again.
func (l *layouts) get(key string) (parts []split.Part, wasSplit bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	known, wasSplit := l.byKey[key]
	if engine.Now() >= known.until {
		return nil, wasSplit
	}
	return known.parts, true
}

func (l *layouts) set(key string, parts []split.Part) {
	// A failover can lose a layout and leave its parts open. This ends the writes to them.
	const trusted, most = time.Second, 1024
	if _, wasSplit := l.get(key); len(parts) == 0 && !wasSplit {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byKey, key)
	if len(l.byKey) >= most {
		maps.DeleteFunc(l.byKey, func(_ string, known layout) bool { return known.until <= engine.Now() })
	}
	if l.byKey == nil {
		l.byKey = map[string]layout{}
	}
	if len(parts) > 0 && len(l.byKey) < most {
		l.byKey[key] = layout{parts, engine.Now() + trusted}
	}
}
