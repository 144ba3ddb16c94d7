package client

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/escape"
)

const (
	maxProblems = 32
	// problemLasts outlives the minute after which a refusal is met again.
	problemLasts = 90 * time.Second
)

// problems holds what currently keeps a rule or the tap from working.
type problems struct {
	mu    sync.Mutex
	met   map[string]instant
	fresh chan error
}

func (p *problems) init() { p.met, p.fresh = map[string]instant{}, make(chan error, maxProblems) }

func (p *problems) add(format string, args ...any) {
	text := escape.Text(fmt.Sprintf("%.300s", fmt.Sprintf(format, args...)))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetOld()
	if _, known := p.met[text]; !known {
		if len(p.met) == maxProblems {
			return
		}
		offer(p.fresh, errors.New("keyheat: "+text))
	}
	p.met[text] = now()
}

// addRefusal reports whether err is a server's lasting refusal, and if so keeps
// it. Outages are not kept: they pass, and the application meets them itself.
func (p *problems) addRefusal(lost string, err error) bool {
	code, words := refusalOf(err)
	lasting := slices.Contains([]string{"NOPERM", "ERR", "OOM", "WRONGTYPE", "EXECABORT"}, code)
	if lasting {
		p.add("%s: %s", lost, words)
	}
	return lasting
}

// refusalOf returns nothing unless the error is a server's answer to a command.
func refusalOf(err error) (code, words string) {
	refusal, refused := errors.AsType[redis.Error](err)
	if !refused || redis.IsMaxClientsError(err) {
		return "", ""
	}
	// An unknown command is echoed with its arguments.
	words, _, _ = strings.Cut(refusal.Error(), ", with args")
	code, _, _ = strings.Cut(words, " ")
	return code, words
}

func (p *problems) forgetOld() {
	maps.DeleteFunc(p.met, func(_ string, met instant) bool { return now()-met > problemLasts })
}

func (p *problems) list() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetOld()
	return slices.Sorted(maps.Keys(p.met))
}

func (h *Heat) tellProblems() {
	for h.options.OnError != nil {
		select {
		case err := <-h.problems.fresh:
			h.options.OnError(err)
		case <-h.ctx.Done():
			return
		}
	}
}
