package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	backgroundTimeout = 2 * time.Second
	// A side that nothing has used for this long is closed.
	sideLasts = 2 * time.Minute
)

// side is the package's own client for one server. It leaves the application's
// pool alone, heeds deadlines and never retries, so a failing server costs little.
type side struct {
	*redis.Client
	meter *meter
	used  atomicInstant
	// failing is set from a failure until the server answers again.
	failing atomic.Bool
}

type sideID struct {
	addr    string
	replica bool
}

type sides struct {
	mu     sync.RWMutex
	open   map[sideID]*side
	closed bool
}

// sideFor returns the side for the key's primary.
func (h *Heat) sideFor(ctx context.Context, key string) (*side, error) {
	if h.servers == nil {
		return nil, errNoServers
	}
	return h.sideAt(h.servers.primaryOf(ctx, key))
}

func (h *Heat) sideAt(app *redis.Options, err error) (*side, error) {
	if err != nil {
		return nil, err
	}
	return h.side(sideID{addr: app.Addr}, func() *redis.Options { return sideOptions(app) })
}

func (h *Heat) side(id sideID, options func() *redis.Options) (*side, error) {
	all := &h.sides
	all.mu.RLock()
	s := all.open[id]
	all.mu.RUnlock()
	if s == nil {
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.closed {
			return nil, redis.ErrClosed
		}
		if all.open == nil {
			all.open = map[sideID]*side{}
		}
		if s = all.open[id]; s == nil {
			s = &side{Client: redis.NewClient(options())}
			s.meter = h.newMeter(s.Client, s.Options())
			s.AddHook(s.meter)
			all.open[id] = s
		}
	}
	s.used.set(now())
	return s, nil
}

// sideOptions reaches a server, logs in and speaks as the application does.
func sideOptions(app *redis.Options) *redis.Options {
	return &redis.Options{
		Network: app.Network, Addr: app.Addr, Dialer: app.Dialer, TLSConfig: app.TLSConfig, OnConnect: app.OnConnect,
		ClientName: app.ClientName, Protocol: app.Protocol, DB: app.DB, PoolSize: max(app.PoolSize, 2),
		Username: app.Username, Password: app.Password, AuthEmptyPassword: app.AuthEmptyPassword,
		CredentialsProvider: app.CredentialsProvider, CredentialsProviderContext: app.CredentialsProviderContext,
		StreamingCredentialsProvider: app.StreamingCredentialsProvider,

		MaxRetries: -1, DialerRetries: 1, DialTimeout: backgroundTimeout, ReadTimeout: backgroundTimeout,
		ContextTimeoutEnabled: true, PipelinePoolSize: -1, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// fail keeps reads away from the server until a PING finds it well, so that no
// more of them wait on it to find that out.
func (h *Heat) fail(s *side) {
	if s.failing.Swap(true) {
		return
	}
	h.servers.doubt()
	h.spawn(func() {
		defer s.failing.Store(false)
		for sleep(h.ctx, time.Second) {
			ctx, cancel := context.WithTimeout(h.ctx, detourTimeout)
			err := s.Ping(ctx).Err()
			cancel()
			if err == nil || redis.IsPermissionError(err) || errors.Is(err, redis.ErrClosed) {
				return
			}
		}
	})
}

func (all *sides) closeIdle() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for id, s := range all.open {
		if all.closed || now()-s.used.get() > sideLasts {
			_ = s.Close()
			delete(all.open, id)
		}
	}
}

func (all *sides) close() {
	all.mu.Lock()
	all.closed = true
	all.mu.Unlock()
	all.closeIdle()
}
