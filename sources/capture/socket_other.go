//go:build !linux

package capture

import (
	"errors"
	"time"
)

const handOverEvery = time.Millisecond

// socket is a placeholder, since only Linux has packet sockets.
type socket struct{}

func openSocket(string, filter) (*socket, error) {
	return nil, errors.New("only Linux can capture from an interface: use tcpdump -U -w - | keyheat --pcap -")
}

func (*socket) apply(filter) error                 { return nil }
func (*socket) read(func([]byte, int, int64)) bool { return false }
func (*socket) wait()                              {}
func (*socket) dropped() float64                   { return 0 }
func (*socket) close()                             {}
