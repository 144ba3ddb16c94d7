package target

import (
	"cmp"
	"context"
	"errors"
	"net"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// Behind describes the servers behind a target that is a proxy.
type Behind struct {
	Backends []Backend
	// Stats is the address of twemproxy's statistics, and Pool is the name of the target's pool in them.
	Stats, Pool string
}

// Backend is a server behind a proxy. Alias is its name in the statistics, if that is not its address.
type Backend struct{ Addr, Alias string }

// Given reports whether the user has said that the target is a proxy.
func (b *Behind) Given() bool { return len(b.Backends) > 0 || b.Stats != "" }

func (f *Flags) behind(proxy string) (b Behind, err error) {
	for _, entry := range f.Backends {
		alias, addr, aliased := strings.Cut(strings.TrimSpace(entry), "=")
		if !aliased {
			alias, addr = "", alias
		}
		host, port, err := splitAddress(addr)
		addr = net.JoinHostPort(host, cmp.Or(port, defaultPort))
		if err != nil || host == "" || addr == proxy {
			return b, errors.New("--backends: write each server behind the proxy as HOST:PORT, or as ALIAS=HOST:PORT")
		}
		b.Backends = append(b.Backends, Backend{addr, alias})
	}
	if f.ProxyStats == "" {
		return b, nil
	}
	addr, pool, _ := strings.Cut(f.ProxyStats, "/")
	if checkPort(addr) == nil {
		addr = ":" + addr
	}
	host, port, err := splitAddress(addr)
	if err != nil || port == "" {
		return b, errors.New("--proxy-stats: write PORT or HOST:PORT, and then /POOL if it has several")
	}
	proxyHost, _, _ := net.SplitHostPort(proxy)
	b.Stats = net.JoinHostPort(cmp.Or(host, proxyHost, defaultHost), port)
	b.Pool = pool
	return b, nil
}

// ProxyClient returns a client that never sends HELLO, at which twemproxy hangs up. It passes each new connection to dialled.
func (t *Target) ProxyClient(dialled func(net.Conn)) *redis.Client {
	options := t.ClientOptions(t.Addr, t.Login)
	options.Dialer = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := t.Dial(ctx, t.Addr)
		if err == nil {
			dialled(conn)
		}
		return conn, err
	}
	client := redis.NewClient(options)
	client.AddHook(skipHello{evenToLogIn: true})
	return client
}

// SuggestsProxy reports whether an error of HELLO or INFO is how a proxy treats a command that it does not pass on.
func SuggestsProxy(err error) bool {
	reply, refused := rediserr.Reply(err)
	return isHangUp(err) || refused && unsupported.MatchString(reply)
}

var unsupported = regexp.MustCompile(`(?i)unknown|unsupported|not (supported|allowed)|invalid`)
