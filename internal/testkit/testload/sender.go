package testload

import (
	"bufio"
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Sender sends commands over plain sockets. It takes less CPU than a client library, which matters
// because it shares the machine with the server and with keyheat.
type Sender struct {
	Connections int
	// Pipeline is how many commands a connection sends before it waits for their replies.
	Pipeline int
	// Rate is the commands a second of all connections together. They arrive at random times, as from independent users.
	Rate float64
	// Every is the mean time between a connection's pipelines, and is used if Rate is 0.
	// If both are 0, a connection sends its next pipeline as soon as the last is answered.
	Every time.Duration
	// AppendPipeline appends the commands of one pipeline. The connections call it concurrently.
	AppendPipeline func(out []byte) []byte
	// OnReplies, if set, is called when a whole pipeline has been answered.
	OnReplies func(roundTrip time.Duration)
}

// Connect opens the connections. The function that it returns sends until ctx ends, and then closes them.
func (s Sender) Connect(t testing.TB, addr string) (send func(ctx context.Context)) {
	t.Helper()
	var conns []net.Conn
	for range s.Connections {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		conns = append(conns, conn)
	}
	return func(ctx context.Context) {
		var sending sync.WaitGroup
		for _, conn := range conns {
			sending.Go(func() {
				defer conn.Close()
				if err := s.send(ctx, conn); err != nil {
					t.Error("sending load: ", err)
				}
			})
		}
		sending.Wait()
	}
}

func (s Sender) send(ctx context.Context, conn net.Conn) error {
	var out []byte
	replies := bufio.NewReaderSize(conn, 64<<10)
	timer := time.NewTimer(0)
	defer timer.Stop()
	// Periodic pipelines begin at a random phase.
	due := time.Now().Add(-time.Duration(rand.Float64() * float64(s.Every)))
	for ctx.Err() == nil {
		due = due.Add(s.gap())
		if wait := time.Until(due); wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-ctx.Done():
				return nil
			}
		}
		out = s.AppendPipeline(out[:0])
		began := time.Now()
		if _, err := conn.Write(out); err != nil {
			return err
		}
		if err := skipReplies(replies, s.Pipeline); err != nil {
			return err
		}
		if s.OnReplies != nil {
			s.OnReplies(time.Since(began))
		}
	}
	return nil
}

// gap draws the time from one of a connection's pipelines to the next.
func (s Sender) gap() time.Duration {
	if s.Rate > 0 {
		return time.Duration(rand.ExpFloat64() * float64(s.Connections*s.Pipeline) / s.Rate * float64(time.Second))
	}
	// The jitter keeps a flood from staying in step with keyheat's polls.
	return time.Duration((0.75 + rand.Float64()/2) * float64(s.Every))
}

// skipReplies reads past that many RESP2 replies.
func skipReplies(replies *bufio.Reader, count int) error {
	for ; count > 0; count-- {
		line, err := replies.ReadSlice('\n')
		if err != nil {
			return err
		}
		if line[0] != '$' && line[0] != '*' {
			continue
		}
		size, err := strconv.Atoi(string(line[1 : len(line)-2]))
		switch {
		case err != nil:
			return err
		case size < 0: // a null has no body
		case line[0] == '*':
			count += size
		default:
			if _, err := replies.Discard(size + 2); err != nil {
				return err
			}
		}
	}
	return nil
}
