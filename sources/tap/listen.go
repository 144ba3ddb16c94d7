package tap

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const maxConnections = 2048

func (t *Tap) listen() (err error) {
	address, scheme := t.options.Address, t.options.Address.Network
	if address.Network == "unix" {
		t.listener, err = listenUnix(address.Addr, t.options.Mode)
	} else {
		t.listener, err = net.Listen("tcp", address.Addr)
	}
	if err != nil {
		return fmt.Errorf("--tap: %w", err)
	}
	if bound, ok := t.listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() && t.options.Token == "" {
		_ = t.listener.Close()
		return ErrNoToken
	}
	if t.options.TLS != nil {
		t.listener = tls.NewListener(t.listener, t.options.TLS)
		scheme = "tls"
	}
	t.status.Addr = scheme + "://" + t.listener.Addr().String()
	t.largeBuffers = make(chan []byte, largeBuffers)
	for range largeBuffers {
		t.largeBuffers <- nil
	}
	return nil
}

// ErrNoToken refuses a tap that any host could write to.
var ErrNoToken = errors.New("--tap beyond loopback needs a token: set KEYHEAT_TAP_TOKEN or --tap-token")

func listenUnix(path string, mode fs.FileMode) (net.Listener, error) {
	if len(path) > tapline.MaxSocketPath {
		return nil, fmt.Errorf("a socket's path may have %d bytes: choose a shorter one", tapline.MaxSocketPath)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// On Linux this leaves no moment in which others may connect.
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), 0o600) })
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// removeStale removes a socket that nothing listens on, and never anything else.
func removeStale(path string) error {
	file, err := os.Lstat(path)
	if err != nil {
		return nil // there is no file, or Listen will report the same error
	}
	if file.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket: choose another path", path)
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err != nil {
		return err
	}
	_ = conn.Close()
	return fmt.Errorf("%s is in use, perhaps by another keyheat: end that, or use --tap pubsub", path)
}

func (t *Tap) serve(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	// Closing removes the socket's file, so Run must not return before it has.
	serving.Go(func() { <-ctx.Done(); _ = t.listener.Close() })

	slots := make(chan struct{}, maxConnections)
	for number := 1; ctx.Err() == nil; number++ {
		socket, err := t.listener.Accept()
		if err != nil {
			// Most likely out of file descriptors, until an instance disconnects.
			time.Sleep(10 * time.Millisecond)
			continue
		}
		c := &connection{tap: t, socket: socket, name: fmt.Sprint("connection-", number)}
		select {
		case slots <- struct{}{}:
			serving.Go(func() {
				defer func() { <-slots }()
				c.serve(ctx)
			})
		default:
			c.refuse(fmt.Errorf("the tap takes %d connections", maxConnections))
			_ = socket.Close()
		}
	}
}
