package resp

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// AppendCommand appends a command in the form in which clients send it.
func AppendCommand(out []byte, args ...string) []byte {
	out = append(strconv.AppendInt(append(out, '*'), int64(len(args)), 10), "\r\n"...)
	for _, arg := range args {
		out = append(strconv.AppendInt(append(out, '$'), int64(len(arg)), 10), "\r\n"...)
		out = append(append(out, arg...), "\r\n"...)
	}
	return out
}

// TrackingMessage is a reply or a push on a RESP3 connection that has CLIENT TRACKING on.
type TrackingMessage struct {
	IsPush bool
	// Keys are those that a push invalidates. With Flushed, it invalidates all.
	Keys    []string
	Flushed bool
	// Err is set if a reply is an error.
	Err error
}

var errNotTracking = errors.New("a tracking connection has received what is not RESP3, or is too large")

// ReadTrackingMessage reads one message. It drops the value of a reply.
func ReadTrackingMessage(in *bufio.Reader) (m TrackingMessage, err error) {
	// A rule's key is far smaller than this, and a server invalidates one key in each push.
	const maxBytes, maxValues = 4 << 20, 1024
	var texts []string
	for left, read := 1, 0; left > 0; left, read = left-1, read+1 {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return m, err
		}
		kind, rest := line[0], strings.TrimRight(string(line[1:]), "\r\n")
		size, _ := strconv.Atoi(rest)
		switch {
		case read >= maxValues || size > maxBytes && kind != ':':
			return m, errNotTracking
		case kind == '_' || size < 0 && (kind == '*' || kind == '$'):
			m.Flushed = true
		case kind == '>' || kind == '*':
			m.IsPush = m.IsPush || kind == '>'
			left += max(size, 0)
		case kind == '$':
			text := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(in, text); err != nil {
				return m, err
			}
			texts = append(texts, string(text[:size]))
		case kind == '-':
			m.Err = rediserr.Error(rest)
		case kind != '+' && kind != ':':
			return m, errNotTracking
		}
	}
	if m.IsPush && len(texts) > 0 && texts[0] == "invalidate" {
		m.Keys = texts[1:]
	} else {
		m.Flushed = false
	}
	return m, nil
}
