package passive

import (
	"math"

	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Node is one server's totals in the open bucket.
type Node struct {
	addr            string
	isProxy, listed bool
	batch           model.Batch

	usage                             model.Usage
	errors, newConnections, lostBytes float64
	commands, errorCodes              callCounts
	// lastOp is the number of the latest command, so that a backend counts a command once even if it has several of its keys.
	lastOp int64

	// These last from bucket to bucket. A figure that the input has never given is unknown, not zero.
	hasRequestBytes, hasReplyBytes, hasErrors bool
	bytesPerRequest                           float64
}

func newNode(addr string, isProxy bool) *Node {
	const shortRequest = 40
	return &Node{addr: addr, isProxy: isProxy, bytesPerRequest: shortRequest}
}

func (n *Node) count(op *Op, weight float64, number int64) {
	n.usage.NetIn += weight * float64(op.RequestBytes)
	n.usage.NetOut += weight * float64(op.ReplyBytes)
	if n.lastOp == number {
		return
	}
	n.lastOp = number
	n.hasErrors = n.hasErrors || op.OutcomeKnown
	n.batch.Ops++
	n.usage.Counted++
	n.usage.Ops += weight
	n.commands.add(op.Command, weight)
	if op.Error != "" {
		n.errors += weight
		n.errorCodes.add(op.Error, weight)
	}
}

func (n *Node) countLookup(access *model.Access, weight float64) {
	switch {
	case access.Write:
	case access.Reply.Missed == model.Yes:
		n.usage.Misses += weight
	case access.Reply.Missed == model.No:
		n.usage.Hits += weight
	}
}

// takeTotals returns the node's totals for the open bucket, and resets them for the next.
func (n *Node) takeTotals(source snapshot.Source) model.Poll {
	u := model.IndirectUsage()
	seen := n.usage
	u.Ops = seen.Ops
	u.Counted = seen.Counted
	u.Hits = seen.Hits
	u.Misses = seen.Misses
	n.hasRequestBytes = n.hasRequestBytes || seen.NetIn > 0
	n.hasReplyBytes = n.hasReplyBytes || seen.NetOut > 0
	u.NetIn = knownIf(n.hasRequestBytes, seen.NetIn)
	u.NetOut = knownIf(n.hasReplyBytes, seen.NetOut)
	u.Errors = knownIf(n.hasErrors, n.errors)
	u.NewClients = knownIf(source == snapshot.Capture, n.newConnections)
	if seen.NetIn > 0 {
		n.bytesPerRequest = seen.NetIn / seen.Ops
	}
	u.Lost = n.lostBytes / n.bytesPerRequest

	total := model.Poll{Usage: u, Commands: n.commands, Errors: n.errorCodes}
	n.usage = model.Usage{}
	n.commands = nil
	n.errorCodes = nil
	n.errors = 0
	n.newConnections = 0
	n.lostBytes = 0
	return total
}

func knownIf(known bool, value float64) float64 {
	if known {
		return value
	}
	return math.NaN()
}

// callCounts counts commands or error codes by name. Few are in use at a time, so a list is faster than a map.
type callCounts []model.CallCount

func (c *callCounts) add(name string, weight float64) {
	const most = 64
	for i := range *c {
		if (*c)[i].Name == name {
			(*c)[i].Count += weight
			return
		}
	}
	if name != "" && len(*c) < most {
		*c = append(*c, model.CallCount{Name: name, Count: weight})
	}
}
