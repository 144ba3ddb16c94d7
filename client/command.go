package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/keyspec"
)

// plainReads depend on nothing but their first argument's value and their other
// arguments. Only these follow rules. docs/reference/client.md lists them.
var plainReads = strings.Fields(`
	GET GETRANGE STRLEN GETBIT BITCOUNT EXISTS MGET
	HGET HMGET HGETALL HKEYS HVALS HLEN HEXISTS HSTRLEN
	LRANGE LINDEX LLEN LPOS
	SMEMBERS SISMEMBER SMISMEMBER SCARD
	ZRANGE ZREVRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE ZRANGEBYLEX ZREVRANGEBYLEX
	ZSCORE ZMSCORE ZRANK ZREVRANK ZCARD ZCOUNT ZLEXCOUNT`)

// holdingCommands begin a transaction, or may block.
var holdingCommands = strings.Fields(`
	MULTI BLPOP BRPOP BRPOPLPUSH BLMOVE BLMPOP BZPOPMIN BZPOPMAX BZMPOP XREAD XREADGROUP WAIT WAITAOF`)

// command is what the hooks need to know of a command.
type command struct {
	*keyspec.Command
	// soleKey is the position of the only key, if that is fixed.
	soleKey int
	// mayWrite is set for a script too, and for a command that is not known.
	mayWrite, script, wipes bool
	plainRead, holds        bool
}

func describe(spec *keyspec.Command) *command {
	c := &command{
		Command: spec, soleKey: spec.SoleKey(), script: spec.RunsScript(),
		wipes:     slices.Contains([]string{"FLUSHDB", "FLUSHALL", "SWAPDB"}, spec.Name),
		plainRead: slices.Contains(plainReads, spec.Name), holds: slices.Contains(holdingCommands, spec.Name),
	}
	c.mayWrite = spec.Write || c.script && !strings.HasSuffix(spec.Name, "_RO") || len(spec.Subcommands) > 0
	return c
}

var unknownCommand = &command{Command: &keyspec.Command{}, mayWrite: true}

type commandsByName map[string]*command

var builtinCommands = sync.OnceValue(func() commandsByName {
	commands := commandsByName{}
	for spec := range keyspec.Builtins() {
		c := describe(spec)
		commands[spec.Name], commands[strings.ToLower(spec.Name)] = c, c
	}
	return commands
})

// commandTable is the built-in commands, and those of modules once the server has described them.
type commandTable struct {
	known   atomic.Pointer[commandsByName]
	unknown chan string
	// shortcuts saves the first commands used a lookup in the map, which is a fifth of the hooks' time.
	shortcuts [128]atomic.Pointer[spelling]
}

type spelling struct {
	name    string
	command *command
}

func (t *commandTable) init() {
	t.known.Store(new(builtinCommands()))
	t.unknown = make(chan string, 1)
}

func (t *commandTable) lookup(args []any) *command {
	if len(args) == 0 {
		return unknownCommand
	}
	name := text(args[0])
	if name == "" {
		return unknownCommand
	}
	place := &t.shortcuts[(len(name)*31+int(name[0])*7+int(name[len(name)/2])*3+int(name[len(name)-1]))%len(t.shortcuts)]
	first := place.Load()
	if first != nil && first.name == name {
		return first.command
	}
	known := *t.known.Load()
	c := known[name]
	if c == nil {
		c = known[strings.ToLower(name)]
	}
	if c != nil {
		if first == nil {
			place.Store(&spelling{strings.Clone(name), c})
		}
		return c
	}
	offer(t.unknown, name)
	return unknownCommand
}

func (h *Heat) learnCommands() {
	const maxLearnt = 1024
	for learnt := 0; learnt < maxLearnt; {
		var name string
		select {
		case name = <-h.commands.unknown:
		case <-h.ctx.Done():
			return
		}
		if name = strings.ToLower(name); (*h.commands.known.Load())[name] != nil {
			continue
		}
		c, err := h.askAbout(name)
		if err != nil && !h.problems.addRefusal("the keys of module commands are not counted", err) {
			sleep(h.ctx, time.Second)
			continue
		}
		known := maps.Clone(*h.commands.known.Load())
		known[name] = c
		h.commands.known.Store(&known)
		learnt++
	}
}

func (h *Heat) askAbout(name string) (*command, error) {
	ctx, cancel := context.WithTimeout(h.ctx, backgroundTimeout)
	defer cancel()
	side, err := h.sideFor(ctx, h.prefix.Hash(0))
	if err != nil {
		return unknownCommand, err
	}
	reply := redis.NewCommandsInfoCmd(ctx, "COMMAND", "INFO", name)
	if err := side.Process(ctx, reply); err != nil {
		return unknownCommand, err
	}
	if spec := keyspec.FromReply(reply.Val()); spec != nil {
		return describe(spec), nil
	}
	return unknownCommand, nil
}

// text is an argument as it is sent, for any type that a key can sensibly have.
func text(arg any) string {
	if arg, isString := arg.(string); isString {
		return arg
	}
	return otherText(arg)
}

func otherText(arg any) string {
	switch arg := arg.(type) {
	case []byte:
		return string(arg)
	case *string:
		if arg != nil {
			return *arg
		}
		return ""
	}
	return fmt.Sprint(arg)
}

// keyFinder holds the buffers for finding the keys of a command that may have several.
type keyFinder struct {
	words []byte
	args  [][]byte
	keys  []keyspec.Key
}

var keyFinders = sync.Pool{New: func() any { return new(keyFinder) }}

// eachKey visits the keys among args.
func (c *command) eachKey(args []any, visit func(key string, write bool)) {
	if c.soleKey > 0 && c.soleKey < len(args) {
		visit(text(args[c.soleKey]), c.Write)
		return
	}
	if len(args) < 2 || len(c.Specs)+len(c.Subcommands) == 0 {
		return
	}
	f := keyFinders.Get().(*keyFinder)
	defer keyFinders.Put(f)
	f.words, f.args = f.words[:0], f.args[:0]
	for _, arg := range args {
		// Only keywords and counts say where the keys are, and those are short.
		const longestKeyword = 16
		start := len(f.words)
		switch arg := arg.(type) {
		case string:
			f.words = append(f.words, arg[:min(len(arg), longestKeyword)]...)
		case []byte:
			f.words = append(f.words, arg[:min(len(arg), longestKeyword)]...)
		case int:
			f.words = strconv.AppendInt(f.words, int64(arg), 10)
		case int64:
			f.words = strconv.AppendInt(f.words, arg, 10)
		case int8, int16, int32, uint, uint8, uint16, uint32, uint64, float32, float64:
			f.words = fmt.Append(f.words, arg)
		}
		f.args = append(f.args, f.words[start:])
	}
	f.keys = c.Subcommand(f.args[1]).AppendKeys(f.keys[:0], f.args)
	for _, key := range f.keys {
		visit(text(args[key.Index]), key.Write || c.script && c.mayWrite)
	}
}

// stateChange is a command that changes how its connection runs later ones.
type stateChange int

const (
	noChange stateChange = iota
	selects
	watches
	beginsTransaction
)

func stateChangeOf(args []any) stateChange {
	if len(args) == 0 {
		return noChange
	}
	switch name, _ := args[0].(string); {
	case len(name) != len("watch") && len(name) != len("select"):
	case strings.EqualFold(name, "select"):
		return selects
	case strings.EqualFold(name, "watch"):
		return watches
	case strings.EqualFold(name, "multi"):
		return beginsTransaction
	}
	return noChange
}
