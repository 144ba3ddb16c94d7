package target

import (
	"bytes"
	"net"
)

// greetedConn notices a server that turns a new connection away. go-redis takes
// those words for a server too old for HELLO, carries on, and reports only the hang-up.
type greetedConn struct {
	net.Conn
	addr    string
	greeted bool
}

func (c *greetedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.greeted && n > 0 {
		c.greeted = true
		first, _, _ := bytes.Cut(p[:n], []byte("\r"))
		if words, refused := bytes.CutPrefix(first, []byte("-")); refused && (isFull(string(words)) || bytes.HasPrefix(words, []byte("DENIED"))) {
			cause, text := explainRefusal(string(words))
			return 0, &Fault{cause, c.addr + " " + text}
		}
	}
	return n, err
}
