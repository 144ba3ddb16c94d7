// Package passive is what the capture and the log share: it takes commands with
// times of their own, and hands them to the model in slices of that time.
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
	// maxNodes bounds those that a file can name. The rest are counted as one.
	maxNodes                  = 256
	batchSize, batchNameBytes = 512, 256 << 10
)

// Options say where the counts go.
type Options struct {
	Source snapshot.Source
	// Name is the interface's or the file's.
	Name string
	// DB is the only database whose keys count, if it is not negative.
	DB int
	// Router is a proxy's address, or empty for a log's lines that name no node. Its keys belong wherever PlaceOf says, if it can tell.
	Router string
	NodeOf func(key []byte) string

	// Model is that of a watched target. Without one the ledger is offline: it calls Open at
	// the first command, says what nodes there are, and calls Sealed at the end of each slice, until that returns false.
	Model        *model.Model
	Open         func(start time.Time) *model.Model
	BucketClosed func(end time.Time) (more bool)
}

// Op is one command. The ledger keeps none of its slices.
type Op struct {
	// Time is in Unix nanoseconds.
	Time int64
	Node *Node
	// Command is in upper case, or empty if it is not known. Error is the first word of the reply, if that is one.
	Command, Error string
	// Client is the connection, and Caller who it belongs to.
	Client, Caller           []byte
	RequestBytes, ReplyBytes int
	// Judged is set if it is known whether it failed.
	Judged bool
	// Accesses need neither their command nor their client. The ledger may reorder them.
	Accesses []model.Access
}

// AddAccess returns an empty one to fill in. Copying a whole one in would take much longer.
func (op *Op) AddAccess() *model.Access {
	op.Accesses = append(op.Accesses, model.Access{})
	return &op.Accesses[len(op.Accesses)-1]
}

// Aggregator is safe for concurrent use.
type Aggregator struct {
	options Options

	mu    sync.Mutex
	model *model.Model
	input snapshot.Input
	nodes map[string]*Node
	inputClock
	closed bool

	weight float64
	// names holds the bytes that the nodes' batches point to.
	names          []byte
	client, caller []byte
	run, batched   int
}

// New returns a ledger that has counted nothing.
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

// Count adds a command to the open slice, after sealing those that it is too late for.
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

// behind returns the back end that has the key, or else the proxy.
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

// distinct has a command touch a key once, however often it names it.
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

func (l *Aggregator) keep(name []byte) []byte {
	l.names = append(l.names, name...)
	return l.names[len(l.names)-len(name):]
}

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

func (l *Aggregator) flush() {
	for _, n := range l.nodes {
		if n.batch.Weight = l.weight; n.batch.Ops > 0 {
			l.model.AddPassiveBatch(n.addr, &n.batch)
			n.batch.Ops, n.batch.Accesses = 0, n.batch.Accesses[:0]
		}
	}
	l.names, l.client, l.caller, l.batched = l.names[:0], nil, nil, 0
}

// SetWeight says how many commands each stands for from now on.
func (l *Aggregator) SetWeight(weight float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	l.weight = weight
}

// Lose says that some bytes of requests to the node were not seen.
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

// UpdateInput changes what the user is told of the input, from the next slice on.
func (l *Aggregator) UpdateInput(change func(*snapshot.Input)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.input)
	l.input.Problem = escape.Text(l.input.Problem)
}

// Input is the state so far.
func (l *Aggregator) Input() snapshot.Input {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state()
}
