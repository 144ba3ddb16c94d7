package sample

import (
	"bytes"
	"slices"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/keyspec"
	"github.com/keyheat/keyheat/internal/redis/monitor"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model"
)

// A burst that runs past these is charged in full, but counted only so far.
const (
	maxAccesses  = 20_000
	maxNameBytes = 4 << 20
)

// feed turns the lines of one burst into a batch, and adds up their cost.
type feed struct {
	commands *keyspec.Table
	db       int

	server *info.Info
	prices prices
	// ownWait is set until keyheat's WAIT has passed, which comes first.
	ownWait bool

	batch               model.Batch
	cost, costliestLine time.Duration
	// incomplete is set if a command's keys could not be found yet.
	incomplete bool

	line       monitor.Line
	lastMicros int64
	client     []byte // the client of the latest line outside a script
	script     string // the script that this client is running, if any
	typed      bool   // whether that script is one of the library's
	run        int
	keys       []keyspec.Key
	names      []byte // holds the batch's keys and clients
}

func (f *feed) begin(server *info.Info, ownWait bool) {
	*f = feed{
		commands: f.commands, db: f.db, server: server, prices: pricesOf(server), ownWait: ownWait,
		batch: model.Batch{Accesses: f.batch.Accesses[:0]}, line: f.line, keys: f.keys, names: f.names[:0],
	}
}

func (f *feed) add(text []byte, cut int) {
	l := &f.line
	if !l.Parse(text) {
		return
	}
	newTurn := f.charge(len(text), cut)
	if own := f.ownWait && string(l.Args[0]) == "WAIT"; own || len(f.batch.Accesses) >= maxAccesses || len(f.names) >= maxNameBytes {
		f.ownWait = false
		return
	}

	// A script's calls follow the line of the client that ran it.
	inScript := string(l.Client) == "lua"
	sameClient := bytes.Equal(l.Client, f.client)
	if !inScript && !sameClient {
		f.client = f.keep(append(f.names, l.Client...))
		f.run++
	}
	command, known := f.commands.Lookup(l.Args[0])
	f.incomplete = f.incomplete || !known
	if len(l.Args) > 1 {
		command = command.Subcommand(l.Args[1])
	}
	if !inScript {
		f.script, f.typed = "", false
	}
	if command.RunsScript() && len(l.Args) > 1 {
		f.script = command.Script(monitor.AppendUnescaped(nil, l.Args[1]))
		f.typed = split.IsScript(f.script)
	}
	isOp := command.IsOp(f.server.ReadOnly())
	// Without commandstats, the total that scales the sample holds everything.
	if isOp || f.server.Calls == nil {
		f.batch.Ops++
	}
	if isOp && !f.fromPrimary() && (f.db == target.AllDatabases || f.db == l.DB) {
		f.addAccesses(command, inScript, sameClient && !newTurn, cut)
	}
}

// charge adds the line's cost, and reports whether it begins a new turn of the server's loop.
func (f *feed) charge(kept, cut int) (newTurn bool) {
	cost := time.Duration(float64(f.prices.ofLine(&f.line)) * float64(kept+cut) / float64(kept))
	f.costliestLine = max(f.costliestLine, cost)
	// A line's own cost falls after its time stamp.
	newTurn = time.Duration(f.line.Micros-f.lastMicros)*time.Microsecond >= flushGap
	if newTurn {
		f.cost += flushCost
	}
	f.cost += cost
	f.lastMicros = f.line.Micros
	return newTurn
}

// fromPrimary reports whether the line is a replicated write. It goes by the port, since the replica may know its primary by name.
// No client's connection comes from the port that a server listens on.
func (f *feed) fromPrimary() bool {
	_, port := monitor.SplitClient(f.client)
	return f.server.IsReplica && string(port) == f.server.PrimaryPort
}

func (f *feed) addAccesses(command *keyspec.Command, inScript, pipelined bool, cut int) {
	l := &f.line
	f.keys = command.AppendKeys(f.keys[:0], l.Args)
	if len(f.keys) > 1 {
		// A command touches a key once, however often it names it. A write sorts first.
		slices.SortFunc(f.keys, func(a, b keyspec.Key) int {
			if order := bytes.Compare(l.Args[a.Index], l.Args[b.Index]); order != 0 || a.Write == b.Write {
				return order
			} else if a.Write {
				return -1
			}
			return 1
		})
		f.keys = slices.CompactFunc(f.keys, func(a, b keyspec.Key) bool { return bytes.Equal(l.Args[a.Index], l.Args[b.Index]) })
	}
	host, _ := monitor.SplitClient(f.client)
	for _, key := range f.keys {
		f.batch.Accesses = append(f.batch.Accesses, model.Access{
			Key: f.keep(monitor.AppendUnescaped(f.names, l.Args[key.Index])), DB: l.DB,
			Command: command.Name, Client: f.client, Caller: host, Script: f.script, Run: f.run,
			RequestBytes: (l.Plain + l.Escaped + cut) / len(f.keys),
			Write:        key.Write, InScript: inScript, Typed: f.typed, Pipelined: pipelined, WholeValue: command.ReturnsWholeValue(l.Args),
		})
	}
}

// keep takes f.names with a name appended, and returns that name.
func (f *feed) keep(names []byte) []byte {
	added := names[len(f.names):]
	f.names = names
	return added
}
