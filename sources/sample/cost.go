package sample

import (
	"time"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/monitor"
)

// prices is what it costs a server to mirror commands. The benchmarks measure
// each figure, and docs/internals/figures.md has the method.
type prices struct {
	line, argument, plainByte, escapedByte time.Duration
}

const (
	// flushCost is paid once for each turn of the server's event loop that
	// mirrors anything, for the write to keyheat's socket.
	flushCost = 20 * time.Microsecond
	// flushGap is the pause between two lines that marks a new turn.
	flushGap = 15 * time.Microsecond
)

// pricesOf takes a version that was not measured to be as slow as the old ones.
func pricesOf(server *info.Info) prices {
	p := prices{line: 1000, argument: 100, plainByte: 118, escapedByte: 150}
	switch {
	case server.Valkey && server.Version.AtLeast(9, 0):
		p.plainByte = 8
	case !server.Valkey && server.Version.AtLeast(8, 8):
		p.plainByte = 26
	}
	return p
}

func (p prices) ofLine(l *monitor.Line) time.Duration {
	return p.line + time.Duration(len(l.Args))*p.argument +
		time.Duration(l.Plain)*p.plainByte + time.Duration(l.Escaped)*p.escapedByte
}

// ofTraffic guesses, from INFO alone, the seconds of CPU that it takes to mirror one second.
func (p prices) ofTraffic(commands, requestBytes float64) float64 {
	return commands*(p.line+2*p.argument).Seconds() + requestBytes*p.plainByte.Seconds()
}
