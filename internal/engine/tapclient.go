package engine

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"os"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

// tapClient sends the reporter's lines to a tap's socket.
type tapClient struct {
	*shared
	reporter *Reporter
	lines    lineQueue
}

// run keeps a connection to the tap whenever there is one to connect to, until the engine is closed.
func (t *tapClient) run() {
	for lost := int64(0); ; {
		conn, err := t.dial()
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, os.ErrPermission) {
			t.problems.Add("the tap cannot be used: %v", err)
		}
		if err == nil {
			t.reporter.request(lineRequest{queue: t.lines, length: forever, interval: reportInterval, maxBytes: tapline.MaxBytes, lost: lost})
			lost = t.writeLines(conn)
			t.reporter.request(lineRequest{queue: t.lines})
			// These would be old by the next connection.
			for len(t.lines) > 0 {
				lost += (<-t.lines).ops
			}
		}
		if !Sleep(t.tasks.ctx, redialWait()) {
			return
		}
	}
}

func (t *tapClient) dial() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.tasks.ctx, BackgroundTimeout)
	defer cancel()
	tap := t.config.Tap
	if tap.TLS || t.config.TapTLS != nil && tap.Network == "tcp" {
		return (&tls.Dialer{Config: t.config.TapTLS}).DialContext(ctx, tap.Network, tap.Addr)
	}
	return new(net.Dialer).DialContext(ctx, tap.Network, tap.Addr)
}

// writeLines returns the commands in the line that it could not write.
func (t *tapClient) writeLines(conn net.Conn) (lost int64) {
	const writeTimeout = time.Second
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		t.readRefusals(conn)
	}()
	defer func() {
		_ = conn.Close()
		<-hungUp
	}()

	greeting := t.reporter.status.line(rulesWithCounts)
	greeting.Token = t.config.TapToken
	for line, open := (outgoingLine{text: encodeLine(greeting)}), true; open; {
		_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // the write meets any error
		if _, err := conn.Write(line.text); err != nil {
			return line.ops
		}
		select {
		case line, open = <-t.lines:
		case <-hungUp:
			return 0
		}
	}
	return 0
}

func (t *tapClient) readRefusals(conn net.Conn) {
	for replies := bufio.NewScanner(conn); replies.Scan(); {
		var refusal tapline.Refusal
		if json.Unmarshal(replies.Bytes(), &refusal) == nil && refusal.Error != "" {
			t.problems.Add("the tap refused a line: %s", refusal.Error)
		}
	}
}
