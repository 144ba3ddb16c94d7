// Package monitor reads the text of MONITOR's feed.
package monitor

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/keyheat/keyheat/model"
)

// Line is one command in MONITOR's feed:
//
//	1700000000.123456 [0 10.0.0.7:51234] "GET" "caf\xc3\xa9"
//
// Its slices point into the text that was parsed.
type Line struct {
	Micros int64
	DB     int
	Client []byte
	// Args are still escaped, so that values are never decoded.
	Args [][]byte
	// Plain and Escaped count the arguments' bytes by how they were written.
	Plain, Escaped int
}

// Parse reports whether text is a line of the feed. It may be cut short.
func (l *Line) Parse(text []byte) bool {
	stamp, rest, _ := bytes.Cut(text, []byte(" ["))
	db, rest, _ := bytes.Cut(rest, []byte(" "))
	// An IPv6 address has brackets of its own, and a socket's path may have spaces.
	client, rest, found := bytes.Cut(rest, []byte(`] "`))
	seconds, fraction, _ := bytes.Cut(stamp, []byte("."))
	whole, err1 := strconv.ParseInt(string(seconds), 10, 64)
	micros, err2 := strconv.ParseInt(string(fraction), 10, 64)
	number, err3 := strconv.Atoi(string(db))
	if !found || err1 != nil || err2 != nil || err3 != nil {
		return false
	}
	*l = Line{Micros: whole*1e6 + micros, DB: number, Client: client, Args: l.Args[:0]}
	for len(rest) > 0 {
		end := l.scanArgument(rest)
		// Of an argument that was cut, keep only what is too long to be exact anyway.
		if end < len(rest) || end > 4*model.MaxKeyBytes {
			l.Args = append(l.Args, rest[:end])
		}
		rest = rest[min(end+len(`" "`), len(rest)):]
	}
	return len(l.Args) > 0
}

// scanArgument returns the position of the closing quote, or else the text's length.
func (l *Line) scanArgument(text []byte) int {
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			return at
		case '\\':
			l.Escaped++
			at++
			if at < len(text) && text[at] == 'x' {
				at += 2
			}
		default:
			l.Plain++
		}
	}
	return len(text)
}

// AppendUnescaped appends the bytes that an argument stands for.
func AppendUnescaped(out, arg []byte) []byte {
	for {
		plain, rest, found := bytes.Cut(arg, []byte(`\`))
		out = append(out, plain...)
		if !found || len(rest) == 0 {
			return out
		}
		code := rest[0]
		arg = rest[1:]
		if at := bytes.IndexByte([]byte("nrtab"), code); at >= 0 {
			out = append(out, "\n\r\t\a\b"[at])
		} else if code == 'x' && len(arg) >= 2 {
			out, _ = hex.AppendDecode(out, arg[:2]) // appends nothing if they are not hex
			arg = arg[2:]
		} else {
			out = append(out, code)
		}
	}
}

// SplitClient takes a client's address as the server writes it.
func SplitClient(client []byte) (host, port []byte) {
	colon := bytes.LastIndexByte(client, ':')
	if colon < 0 || bytes.HasPrefix(client, []byte("unix:")) {
		return client, nil
	}
	return bytes.Trim(client[:colon], "[]"), client[colon+1:]
}
