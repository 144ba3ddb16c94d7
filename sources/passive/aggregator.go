// Package passive aggregates commands for the passive sources, which are packet captures and logs.
// Each command comes with its own time, and goes to the model in a bucket of that time.
package passive

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	// maxNodes bounds the nodes that a file can name. Any more are counted together, as "others".
	maxNodes                  = 256
	batchSize, batchNameBytes = 512, 256 << 10
)

// Options say where the counts go.
type Options struct {
	Source snapshot.Source
	// Name is the name of the interface or the file.
	Name string
	// DB is the only database whose keys count, if it is not negative.
	DB int
	// Router is a proxy's address, or empty to stand for the log lines that name no node.
	Router string
	// NodeOf returns the node that has a key which was sent to Router, or "" if that is not known.
	NodeOf func(key []byte) string

	// Model is the watched target's model. Without one the aggregator is offline, and lists the nodes itself.
	Model *model.Model
	// Open makes an offline aggregator's model, at the first command.
	Open func(start time.Time) *model.Model
	// BucketClosed, if set, is called at the end of each bucket. Counting stops once it returns false.
	BucketClosed func(end time.Time) (more bool)
}

// Op is one command. The aggregator copies what it keeps, so the caller may reuse the slices.
type Op struct {
	// Time is in Unix nanoseconds.
	Time int64
	Node *Node
	// Command is in upper case, or empty if it is not known. Error is the first word of an error reply.
	Command, Error string
	// Client is the connection, and Caller who it belongs to.
	Client, Caller           []byte
	RequestBytes, ReplyBytes int
	// Judged is set if it is known whether the command failed.
	Judged bool
	// Accesses has one for each key. The aggregator fills in their command and client, and may reorder them.
	Accesses []model.Access
}

// AddAccess appends an empty access for the caller to fill in, which is much faster than copying a finished one.
func (op *Op) AddAccess() *model.Access {
	op.Accesses = append(op.Accesses, model.Access{})
	return &op.Accesses[len(op.Accesses)-1]
}

// Aggregator sums commands by node and by bucket of time, for the model. It is safe for concurrent use.
type Aggregator struct {
	options Options

	mu    sync.Mutex
	model *model.Model
	input snapshot.Input
	nodes map[string]*Node
	inputClock
	closed bool

	// weight is how many commands each one stands for, while a capture samples connections.
	weight float64
	// names holds the bytes that the nodes' batches point to.
	names          []byte
	client, caller []byte
	// run numbers the runs of consecutive commands from one client.
	run int
	// batched counts the accesses in the nodes' batches.
	batched int
}

// New returns an aggregator that has counted nothing.
func New(options Options) *Aggregator {
	l := &Aggregator{options: options, model: options.Model, nodes: map[string]*Node{}, weight: 1}
	l.input = snapshot.Input{Source: options.Source, Name: escape.Text(options.Name), Offline: options.Model == nil}
	if l.model != nil {
		l.beginLive()
		l.model.SetInput(l.input)
	}
	return l
}

// Node returns the node at an address. Offline, it is listed once it has had a command.
func (l *Aggregator) Node(addr string) *Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.node(addr)
}

func (l *Aggregator) node(addr string) *Node {
	if l.nodes[addr] == nil && len(l.nodes) >= maxNodes {
		addr = "others"
	}
	if l.nodes[addr] == nil {
		l.nodes[addr] = newNode(addr, addr == l.options.Router && l.options.NodeOf != nil)
	}
	return l.nodes[addr]
}

// Count adds a command to the open bucket, after closing any that ends before the command's time.
func (l *Aggregator) Count(op *Op) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.reach(op.Time)
	}
	if l.closed {
		return
	}
	l.input.Commands++
	l.list(op.Node)
	op.Node.count(op, l.weight, l.input.Commands)
	if !bytes.Equal(op.Client, l.client) || !bytes.Equal(op.Caller, l.caller) {
		l.client, l.caller, l.run = l.keep(op.Client), l.keep(op.Caller), l.run+1
	}
	accesses := distinct(op.Accesses)
	for i := range accesses {
		access := &accesses[i]
		if l.options.DB >= 0 && access.DB != l.options.DB {
			continue
		}
		to := op.Node
		if to.isProxy {
			to = l.behind(op, access)
		}
		to.countLookup(access, l.weight)
		to.batch.Accesses = append(to.batch.Accesses, *access)
		kept := &to.batch.Accesses[len(to.batch.Accesses)-1]
		kept.Key, kept.Command, kept.Client, kept.Caller, kept.Run = l.keep(access.Key), op.Command, l.client, l.caller, l.run
		l.batched++
	}
	if l.batched >= batchSize || len(l.names) >= batchNameBytes {
		l.flush()
	}
}

// behind returns the backend that has the key, and counts the command there too. If none is known it returns the proxy.
func (l *Aggregator) behind(op *Op, access *model.Access) *Node {
	addr := l.options.NodeOf(access.Key)
	if addr == "" || addr == op.Node.addr {
		return op.Node
	}
	backend, part := l.node(addr), *op
	part.RequestBytes, part.ReplyBytes = access.RequestBytes, access.Reply.Bytes
	l.list(backend)
	backend.count(&part, l.weight, l.input.Commands)
	return backend
}

// distinct merges the accesses to each key, so that a command counts once for a key however often it names it.
func distinct(accesses []model.Access) []model.Access {
	if len(accesses) < 2 {
		return accesses
	}
	slices.SortFunc(accesses, func(a, b model.Access) int { return bytes.Compare(a.Key, b.Key) })
	kept := accesses[:1]
	for _, next := range accesses[1:] {
		if last := &kept[len(kept)-1]; bytes.Equal(last.Key, next.Key) {
			last.Write, last.RequestBytes, last.Reply.Bytes = last.Write || next.Write, last.RequestBytes+next.RequestBytes, last.Reply.Bytes+next.Reply.Bytes
		} else {
			kept = append(kept, next)
		}
	}
	return kept
}

// keep copies a name into the buffer that lasts until the next flush.
func (l *Aggregator) keep(name []byte) []byte {
	l.names = append(l.names, name...)
	return l.names[len(l.names)-len(name):]
}

// list adds a node to an offline model's members, the first time that it has a command.
func (l *Aggregator) list(n *Node) {
	if n.listed || !l.input.Offline {
		return
	}
	n.listed = true
	var (
		members  []model.Member
		topology snapshot.OptionalString
	)
	for _, n := range l.nodes {
		if n.listed && n.isProxy {
			members, topology = append(members, model.Member{Addr: n.addr, Role: snapshot.Proxy}), snapshot.Proxy
		} else if n.listed {
			members = append(members, model.Member{Addr: n.addr})
		}
	}
	l.model.SetMembers(topology, members, nil, time.Unix(0, l.latest))
}

// flush hands the nodes' batches to the model.
func (l *Aggregator) flush() {
	for _, n := range l.nodes {
		if n.batch.Weight = l.weight; n.batch.Ops > 0 {
			l.model.AddPassiveBatch(n.addr, &n.batch)
			n.batch.Ops, n.batch.Accesses = 0, n.batch.Accesses[:0]
		}
	}
	l.names, l.client, l.caller, l.batched = l.names[:0], nil, nil, 0
}

// SetWeight sets how many commands each counted one stands for from now on.
func (l *Aggregator) SetWeight(weight float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	l.weight = weight
}

// Lose records that some bytes of requests to the node were not captured.
func (l *Aggregator) Lose(n *Node, requestBytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n.lostBytes += l.weight * float64(requestBytes)
}

// Connect counts a new connection to the node.
func (l *Aggregator) Connect(n *Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n.connected += l.weight
}

// UpdateInput changes the input's status. The user sees the change when the open bucket closes.
func (l *Aggregator) UpdateInput(change func(*snapshot.Input)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.input)
	l.input.Problem = escape.Text(l.input.Problem)
}

// Input returns the input's status so far.
func (l *Aggregator) Input() snapshot.Input {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state()
}
