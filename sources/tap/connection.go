package tap

import (
	"bufio"
	"bytes"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const (
	// A line longer than a connection's own buffer borrows one of a few large ones.
	ownBuffer    = 32 << 10
	largeBuffers = 16
	// patience is how long an instance may take to give its token, or to finish a line in a large buffer.
	patience = 5 * time.Second
)

var (
	errTooLong = fmt.Errorf("a line may have %d bytes: send fewer keys in each", tapline.MaxBytes)
	errToken   = errors.New(`the first line needs the tap's "token"`)
)

// connection is one instance's connection to the tap's socket.
type connection struct {
	tap    *Tap
	socket net.Conn
	name   string
	lines  int
	// admitted is set once the instance has given the token, or if none is required.
	admitted bool
	// deaf is set once an error could not be written to the instance. No more are sent.
	deaf bool
}

func (c *connection) serve(ctx context.Context) {
	defer c.socket.Close()
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	if c.admitted = c.tap.options.Token == ""; !c.admitted {
		c.readBy(time.Now().Add(patience))
	}
	reader := bufio.NewReaderSize(c.socket, ownBuffer)
	for {
		c.lines++
		text, err := reader.ReadSlice('\n')
		var bad error
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			bad, err = c.takeLarge(ctx, text, reader)
		case err == nil || errors.Is(err, io.EOF):
			bad = c.take(text)
		}
		if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
			bad = errors.New("an instance does not speak TLS: give it tls://")
		} else if errors.Is(err, os.ErrDeadlineExceeded) {
			bad = fmt.Errorf("a first or a large line must be complete within %s", patience)
		}
		if bad != nil {
			c.refuse(bad)
		}
		if err != nil || bad != nil && !c.admitted {
			return
		}
	}
}

func (c *connection) readBy(deadline time.Time) { _ = c.socket.SetReadDeadline(deadline) }

// takeLarge handles a line that is longer than the reader's buffer. bad is what is wrong with the line,
// and err what is wrong with the connection.
func (c *connection) takeLarge(ctx context.Context, start []byte, reader *bufio.Reader) (bad, err error) {
	if !c.admitted {
		return fmt.Errorf("%w, and may have only %d bytes", errToken, ownBuffer), nil
	}
	var text []byte
	select {
	case text = <-c.tap.large:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { c.tap.large <- text[:0] }()
	c.readBy(time.Now().Add(patience))
	defer c.readBy(time.Time{})

	text = append(text, start...)
	length := len(text)
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var more []byte
		more, err = reader.ReadSlice('\n')
		if length += len(more); length <= tapline.MaxBytes {
			text = append(text, more...)
		}
	}
	switch {
	case length > tapline.MaxBytes:
		return errTooLong, err
	case err == nil || errors.Is(err, io.EOF):
		return c.take(text), err
	}
	return nil, err
}

func (c *connection) take(text []byte) error {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) == 0 {
		return nil
	}
	line, err := decode(text)
	if !c.admitted {
		if subtle.ConstantTimeCompare([]byte(line.Token), []byte(c.tap.options.Token)) != 1 {
			return errToken
		}
		c.admitted = true
		c.readBy(time.Time{})
	}
	if err != nil {
		return err
	}
	return c.tap.accept(line, c.name, time.Now())
}

// refuse counts a bad line, and tells the instance what was wrong with it.
func (c *connection) refuse(bad error) {
	c.tap.countBad(bad)
	if c.deaf {
		return
	}
	text, _ := json.Marshal(tapline.Refusal{V: tapline.Version, Line: c.lines, Error: bad.Error()}) // cannot fail
	// Under TLS a write may read too, for the handshake.
	const brief = 100 * time.Millisecond
	if _ = c.socket.SetWriteDeadline(time.Now().Add(brief)); !c.admitted {
		c.readBy(time.Now().Add(brief))
	}
	_, err := c.socket.Write(append(text, '\n'))
	c.deaf = err != nil
}
