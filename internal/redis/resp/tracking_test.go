package resp

import (
	"bufio"
	"fmt"
	"strings"
	"testing"
)

var trackingMessages = map[string]string{
	":-1\r\n":          "{false [] false <nil>}",
	":86400000\r\n":    "{false [] false <nil>}",
	"+PONG\r\n":        "{false [] false <nil>}",
	"-MOVED 1 a:1\r\n": "{false [] false MOVED 1 a:1}",
	">2\r\n$10\r\ninvalidate\r\n*2\r\n$1\r\na\r\n$0\r\n\r\n": "{true [a ] false <nil>}",
	">2\r\n$10\r\ninvalidate\r\n_\r\n":                       "{true [] true <nil>}",
	">2\r\n$5\r\nother\r\n_\r\n":                             "{true [] false <nil>}",
}

func TestTrackingMessagesAreReadWhole(t *testing.T) {
	for text, want := range trackingMessages {
		in := bufio.NewReader(strings.NewReader(text))
		if m, err := ReadTrackingMessage(in); fmt.Sprint(m) != want || err != nil || in.Buffered() > 0 {
			t.Errorf("%q gave %v, %v", text, m, err)
		}
		if _, err := ReadTrackingMessage(bufio.NewReader(strings.NewReader(text[:len(text)-1]))); err == nil {
			t.Errorf("%q was read without its last byte", text)
		}
	}
}

func FuzzTrackingMessage(f *testing.F) {
	for text := range trackingMessages {
		f.Add(text)
	}
	f.Add("$99999999999\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ReadTrackingMessage(bufio.NewReader(strings.NewReader(text)))
		if err == nil && !m.IsPush && (m.Flushed || len(m.Keys) > 0) {
			t.Errorf("a reply invalidates keys: %v", m)
		}
	})
}
