package client

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
)

// sentinels asks a failover client's Sentinels where its replicas are.
type sentinels struct {
	options  *redis.FailoverOptions
	problems *engine.Problems

	mu sync.Mutex
	// addrs is the last answer, which stands until askAgain.
	addrs    []string
	askAgain engine.Instant
}

// newSentinels returns nil if there are no options.
func newSentinels(e *engine.Engine, options *redis.FailoverOptions) *sentinels {
	if options == nil {
		return nil
	}
	return &sentinels{options: new(*options), problems: e.Problems}
}

// replicas returns the given addresses if no Sentinel has named any.
func (s *sentinels) replicas(ctx context.Context, otherwise []string) []string {
	// A Sentinel itself looks for new replicas every ten seconds.
	const lifetime = 5 * time.Second
	s.mu.Lock()
	defer s.mu.Unlock()
	if engine.Now() >= s.askAgain {
		s.askAgain = engine.Now() + lifetime
		if addrs, err := s.askAny(ctx); err == nil {
			s.addrs = addrs
		} else {
			s.problems.AddRefusal("the Sentinels do not say where the replicas are", err)
		}
	}
	if len(s.addrs) == 0 {
		return otherwise
	}
	return s.addrs
}

func (s *sentinels) askAny(ctx context.Context) ([]string, error) {
	err := errors.New("there is no Sentinel's address")
	for _, sentinel := range s.options.SentinelAddrs {
		var addrs []string
		addrs, err = s.ask(ctx, sentinel)
		if err == nil {
			return addrs, nil
		}
	}
	return nil, err
}

func (s *sentinels) ask(ctx context.Context, addr string) (addrs []string, err error) {
	o := s.options
	sentinel := redis.NewSentinelClient(engine.AuxOptions(&redis.Options{
		Addr: addr, Dialer: o.Dialer, TLSConfig: o.TLSConfig, ClientName: o.ClientName,
		Username: o.SentinelUsername, Password: o.SentinelPassword, AuthEmptyPassword: o.SentinelAuthEmptyPassword,
	}))
	defer sentinel.Close()
	replicas, err := sentinel.Replicas(ctx, o.MasterName).Result()
	for _, replica := range replicas {
		if !strings.Contains(replica["flags"], "down") {
			addrs = append(addrs, net.JoinHostPort(replica["ip"], replica["port"]))
		}
	}
	return addrs, err
}
