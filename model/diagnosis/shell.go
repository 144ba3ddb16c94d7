package diagnosis

import (
	"net"
	"regexp"
	"strings"

	"github.com/keyheat/keyheat/model/snapshot"
)

// redisCLI returns a shell command that sends a Redis command to the node.
func redisCLI(n *snapshot.Node, command string) string {
	host, port, err := net.SplitHostPort(n.Addr)
	if err != nil {
		return "redis-cli -s " + shellQuote(n.Addr) + " " + command
	}
	return "redis-cli -h " + shellQuote(host) + " -p " + shellQuote(port) + " " + command
}

var needsNoQuotes = regexp.MustCompile(`^[\w./:-]+$`)

// shellQuote keeps what a server announces from meaning anything to a shell.
func shellQuote(word string) string {
	if needsNoQuotes.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
