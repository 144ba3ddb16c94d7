package testfault

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
)

// relay is the network between keyheat and one node.
type relay struct {
	addr string
	// dials counts the connections that were ever made, and open those that still are.
	dials, open atomic.Int64
	// delay is the latency added in each direction. While cut is set, all that is sent is held back, as TCP would hold it.
	delay atomic.Int64
	cut   atomic.Bool
}

func newRelay(t testing.TB, to string) *relay {
	r := &relay{}
	r.addr = testserver.Listen(t, func(client net.Conn) {
		r.dials.Add(1)
		r.open.Add(1)
		defer r.open.Add(-1)
		server, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		go r.pass(t, client, server)
		r.pass(t, server, client)
	})
	return r
}

// pass copies one direction of a connection. It delays each piece without holding the next one up.
func (r *relay) pass(t testing.TB, to, from net.Conn) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 256)
	defer close(pieces)
	go func() {
		defer to.Close()
		for p := range pieces {
			for time.Sleep(time.Until(p.due)); r.cut.Load() && t.Context().Err() == nil; {
				time.Sleep(10 * time.Millisecond)
			}
			_, _ = to.Write(p.data) // the reader of the other direction notices the end
		}
	}()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		pieces <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(time.Duration(r.delay.Load()))}
	}
}
