package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

const (
	maxProblems = 32
	// retryRefused is rare enough not to flood the server's ACL log.
	retryRefused = time.Minute
	// problemLasts outlives the time after which a refusal is met again.
	problemLasts = 90 * time.Second
)

// Problems holds what currently keeps a rule or the tap from working.
type Problems struct {
	mu      sync.Mutex
	lastMet map[string]Instant
	// fresh holds those that the application has not been told of.
	fresh chan error
}

func newProblems() *Problems {
	return &Problems{lastMet: map[string]Instant{}, fresh: make(chan error, maxProblems)}
}

// Add records a problem, or that it has been met again.
func (p *Problems) Add(format string, args ...any) {
	text := escape.Text(fmt.Sprintf("%.300s", fmt.Sprintf(format, args...)))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetOld()
	if _, known := p.lastMet[text]; !known {
		if len(p.lastMet) == maxProblems {
			return
		}
		TrySend(p.fresh, errors.New("keyheat: "+text))
	}
	p.lastMet[text] = Now()
}

// AddRefusal reports whether err is a server's lasting refusal, and if so records it with its effect.
// An outage is not recorded: it passes, and the application meets it for itself.
func (p *Problems) AddRefusal(effect string, err error) bool {
	if !isLastingRefusal(err) {
		return false
	}
	reply, _ := rediserr.Reply(err)
	p.Add("%s: %s", effect, reply)
	return true
}

func isLastingRefusal(err error) bool {
	return rediserr.IsForbidden(err) || slices.Contains([]string{"OOM", "WRONGTYPE", "EXECABORT"}, rediserr.Code(err))
}

// List returns the problems that have been met lately.
func (p *Problems) List() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetOld()
	return slices.Sorted(maps.Keys(p.lastMet))
}

func (p *Problems) forgetOld() {
	maps.DeleteFunc(p.lastMet, func(_ string, met Instant) bool { return Now()-met > problemLasts })
}

// deliver passes each new problem to the application, until ctx ends.
func (p *Problems) deliver(ctx context.Context, onError func(error)) {
	for {
		select {
		case err := <-p.fresh:
			onError(err)
		case <-ctx.Done():
			return
		}
	}
}
