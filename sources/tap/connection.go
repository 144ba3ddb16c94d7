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
	// lineTimeout is how long an instance may take to give its token, or to finish a line in a large buffer.
	lineTimeout = 5 * time.Second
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
	// authenticated is set once the instance has given the token, or if none is required.
	authenticated bool
	// writeFailed is set once an error could not be written to the instance. No more are sent.
	writeFailed bool
}

func (c *connection) serve(ctx context.Context) {
	defer c.socket.Close()
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	c.authenticated = c.tap.options.Token == ""
	if !c.authenticated {
		c.setReadDeadline(time.Now().Add(lineTimeout))
	}
	reader := bufio.NewReaderSize(c.socket, ownBuffer)
	for {
		c.lines++
		text, err := reader.ReadSlice('\n')
		var lineErr error
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			lineErr, err = c.handleLargeLine(ctx, text, reader)
		case err == nil || errors.Is(err, io.EOF):
			lineErr = c.handleLine(text)
		}
		if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
			lineErr = errors.New("an instance does not speak TLS: give it tls://")
		} else if errors.Is(err, os.ErrDeadlineExceeded) {
			lineErr = fmt.Errorf("a first or a large line must be complete within %s", lineTimeout)
		}
		if lineErr != nil {
			c.refuse(lineErr)
		}
		if err != nil || lineErr != nil && !c.authenticated {
			return
		}
	}
}

func (c *connection) setReadDeadline(deadline time.Time) { _ = c.socket.SetReadDeadline(deadline) }

// handleLargeLine handles a line that is longer than the reader's buffer. lineErr is what is wrong with the line,
// and err what is wrong with the connection.
func (c *connection) handleLargeLine(ctx context.Context, start []byte, reader *bufio.Reader) (lineErr, err error) {
	if !c.authenticated {
		return fmt.Errorf("%w, and may have only %d bytes", errToken, ownBuffer), nil
	}
	var text []byte
	select {
	case text = <-c.tap.largeBuffers:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { c.tap.largeBuffers <- text[:0] }()
	c.setReadDeadline(time.Now().Add(lineTimeout))
	defer c.setReadDeadline(time.Time{})

	text = append(text, start...)
	length := len(text)
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var more []byte
		more, err = reader.ReadSlice('\n')
		length += len(more)
		if length <= tapline.MaxBytes {
			text = append(text, more...)
		}
	}
	switch {
	case length > tapline.MaxBytes:
		return errTooLong, err
	case err == nil || errors.Is(err, io.EOF):
		return c.handleLine(text), err
	}
	return nil, err
}

func (c *connection) handleLine(text []byte) error {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) == 0 {
		return nil
	}
	line, err := decode(text)
	if !c.authenticated {
		if subtle.ConstantTimeCompare([]byte(line.Token), []byte(c.tap.options.Token)) != 1 {
			return errToken
		}
		c.authenticated = true
		c.setReadDeadline(time.Time{})
	}
	if err != nil {
		return err
	}
	return c.tap.accept(line, c.name, time.Now())
}

// refuse counts a bad line, and tells the instance what was wrong with it.
func (c *connection) refuse(lineErr error) {
	c.tap.countBad(lineErr)
	if c.writeFailed {
		return
	}
	text, _ := json.Marshal(tapline.Refusal{V: tapline.Version, Line: c.lines, Error: lineErr.Error()}) // cannot fail
	// Under TLS a write may read too, for the handshake.
	const brief = 100 * time.Millisecond
	_ = c.socket.SetWriteDeadline(time.Now().Add(brief))
	if !c.authenticated {
		c.setReadDeadline(time.Now().Add(brief))
	}
	_, err := c.socket.Write(append(text, '\n'))
	c.writeFailed = err != nil
}
