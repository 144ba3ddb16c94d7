package client

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const (
	// keyheat is usually not running, and its user wants an answer within a second or two.
	redialEvery = 500 * time.Millisecond
	tapTimeout  = time.Second
	forever     = 100 * 365 * 24 * time.Hour
)

// feedTap keeps a connection to the tap while there is one, until the outlet closes.
func (h *Heat) feedTap(lines outlet) {
	for lost := int64(0); ; {
		conn, err := h.dialTap()
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, os.ErrPermission) {
			h.problems.add("the tap cannot be used: %v", err)
		}
		if err == nil {
			h.request(request{lines, forever, reportEvery, tapline.MaxBytes, lost})
			lost = h.writeLines(conn, lines)
			h.request(request{outlet: lines})
			// These would be old by the next connection.
			for len(lines) > 0 {
				lost += (<-lines).ops
			}
		}
		if !sleep(h.ctx, redialEvery/2+rand.N(redialEvery)) {
			return
		}
	}
}

func (h *Heat) dialTap() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(h.ctx, backgroundTimeout)
	defer cancel()
	tap := h.options.tap
	if tap.TLS || h.options.TapTLS != nil && tap.Network == "tcp" {
		return (&tls.Dialer{Config: h.options.TapTLS}).DialContext(ctx, tap.Network, tap.Addr)
	}
	return new(net.Dialer).DialContext(ctx, tap.Network, tap.Addr)
}

// writeLines returns the commands in the line that it could not write.
func (h *Heat) writeLines(conn net.Conn, lines outlet) (lost int64) {
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		for replies := bufio.NewScanner(conn); replies.Scan(); {
			var refusal tapline.Refusal
			if json.Unmarshal(replies.Bytes(), &refusal) == nil && refusal.Error != "" {
				h.problems.add("the tap refused a line: %s", refusal.Error)
			}
		}
	}()
	defer func() { _ = conn.Close(); <-hungUp }()

	greeting := h.statusLine()
	greeting.Token = h.options.TapToken
	for line, open := (outgoing{text: encodeLine(greeting)}), true; open; {
		_ = conn.SetWriteDeadline(time.Now().Add(tapTimeout)) // the write meets any error
		if _, err := conn.Write(line.text); err != nil {
			return line.ops
		}
		select {
		case line, open = <-lines:
		case <-hungUp:
			return 0
		}
	}
	return 0
}
