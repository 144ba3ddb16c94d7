// Package monitor reads the text of MONITOR's feed.
package monitor

import (
	"bytes"
	"encoding/hex"

	"github.com/keyheat/keyheat/internal/base/escape"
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

// Parse fills in l, and reports whether text is a line of the feed. It accepts a line that was cut short.
func (l *Line) Parse(text []byte) bool {
	seconds, rest, hasSeconds := cutNumber(text, ".")
	micros, rest, hasMicros := cutNumber(rest, " [")
	db, rest, hasDB := cutNumber(rest, " ")
	// An IPv6 address has brackets of its own, and a socket's path may have spaces.
	end := bytes.IndexByte(rest, ']')
	if end >= 0 && !bytes.HasPrefix(rest[end:], []byte(`] "`)) {
		end = bytes.Index(rest, []byte(`] "`))
	}
	if !hasSeconds || !hasMicros || !hasDB || end < 0 {
		return false
	}
	l.Micros = seconds*1e6 + micros
	l.DB = int(db)
	l.Client = rest[:end]
	rest = rest[end+len(`] "`):]
	l.Args = l.Args[:0]
	l.Plain = 0
	l.Escaped = 0
	for len(rest) > 0 {
		end := l.scanArgument(rest)
		// Half a name would be another key's, so a cut argument is kept only if it is longer than any name that keyheat keeps.
		if end < len(rest) || end > 4*escape.MaxKeyBytes {
			l.Args = append(l.Args, rest[:end])
		}
		rest = rest[min(end+len(`" "`), len(rest)):]
	}
	return len(l.Args) > 0
}

// cutNumber reads the number that text begins with, and the ending of one or two bytes that must follow it.
func cutNumber(text []byte, ending string) (number int64, rest []byte, found bool) {
	const mostDigits = 12
	at := 0
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		number = 10*number + int64(text[at]-'0')
	}
	rest = text[at:]
	last := len(ending) - 1
	if at == 0 || at > mostDigits || len(rest) <= last || rest[0] != ending[0] || rest[last] != ending[last] {
		return 0, nil, false
	}
	return number, rest[len(ending):], true
}

// scanArgument counts an argument's bytes, and returns the position of its closing quote, or else the text's length.
func (l *Line) scanArgument(text []byte) int {
	at, plain := 0, 0
	for ; at < len(text) && text[at] != '"'; at++ {
		if text[at] != '\\' {
			plain++
			continue
		}
		l.Escaped++
		at++
		if at < len(text) && text[at] == 'x' {
			at += 2
		}
	}
	l.Plain += plain
	return min(at, len(text))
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

// SplitClient splits a client's address, as the server writes it, into host and port. A unix socket has no port.
func SplitClient(client []byte) (host, port []byte) {
	colon := bytes.LastIndexByte(client, ':')
	if colon < 0 || bytes.HasPrefix(client, []byte("unix:")) {
		return client, nil
	}
	return bytes.Trim(client[:colon], "[]"), client[colon+1:]
}
