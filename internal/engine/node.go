package engine

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/info"
)

// Node is a server as one client reaches it. Commands are counted by node.
type Node struct {
	Addr string
	DB   int
	// client is asked which server it is connected to.
	client redis.Cmdable
	// salt keeps one key's counts on two nodes apart.
	salt uint64

	runID atomic.Pointer[string]
	// dialled is set by each new connection, which may lead to another server.
	dialled atomic.Bool
	// askAgain belongs to the reporter.
	askAgain Instant
}

// NewNode returns the node of a client that has the given options.
func NewNode(client redis.Cmdable, options *redis.Options) *Node {
	n := &Node{client: client, Addr: options.Addr, DB: options.DB, salt: rand.Uint64()}
	n.runID.Store(new(""))
	n.dialled.Store(true)
	return n
}

// NoteDial records that the client is making a new connection.
func (n *Node) NoteDial() { n.dialled.Store(true) }

// identify learns the server's run id in the background, since keyheat may know it by another address, or be watching
// another Redis altogether. The first time, it returns a channel that is closed when the answer is in, and later nil.
func (n *Node) identify(tasks *Tasks) (first chan struct{}) {
	const leastInterval = 3 * time.Second
	if Now() < n.askAgain || !n.dialled.Swap(false) {
		return nil
	}
	answered := make(chan struct{})
	if n.askAgain == 0 {
		first = answered
	}
	n.askAgain = Now() + leastInterval
	tasks.Go(func() {
		defer close(answered)
		// Without an answer, keyheat goes by the address.
		n.runID.Store(&info.Parse(n.client.Info(tasks.ctx, "server").Val()).RunID)
	})
	return first
}
