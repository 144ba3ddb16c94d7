package sample

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/keyheat/keyheat/model"
)

// line is one command in MONITOR's feed:
//
//	1700000000.123456 [0 10.0.0.7:51234] "GET" "caf\xc3\xa9"
//
// Its slices point into the text that was parsed.
type line struct {
	micros int64
	db     int
	client []byte
	// args are still escaped, so that values are never decoded.
	args [][]byte
	// plain and escaped count the arguments' bytes by how they were written.
	plain, escaped int
}

// parse reports whether text is a line of the feed. It may be cut short.
func (l *line) parse(text []byte) bool {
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
	*l = line{micros: whole*1e6 + micros, db: number, client: client, args: l.args[:0]}
	for len(rest) > 0 {
		end := l.scanArgument(rest)
		// Of an argument that was cut, keep only what is too long to be exact anyway.
		if end < len(rest) || end > 4*model.MaxKeyBytes {
			l.args = append(l.args, rest[:end])
		}
		rest = rest[min(end+len(`" "`), len(rest)):]
	}
	return len(l.args) > 0
}

// scanArgument returns the position of the closing quote, or else the text's length.
func (l *line) scanArgument(text []byte) int {
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			return at
		case '\\':
			l.escaped++
			at++
			if at < len(text) && text[at] == 'x' {
				at += 2
			}
		default:
			l.plain++
		}
	}
	return len(text)
}

// appendUnescaped appends the bytes that an argument stands for.
func appendUnescaped(out, arg []byte) []byte {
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
