package logfile

import (
	"bytes"
	"errors"

	"github.com/keyheat/keyheat/internal/keyspec"
	"github.com/keyheat/keyheat/internal/monitor"
	"github.com/keyheat/keyheat/internal/split"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/sources/passive"
)

var errNoFormat = errors.New("it is neither MONITOR's output nor JSON, so it needs --log-pattern")

// monitorParser credits a script's calls to the client of the line before them.
type monitorParser struct {
	line          monitor.Line
	client, names []byte
	script        string
	typed         bool
	keys          []keyspec.Key
}

// parse reports whether the line counts as a command.
func (p *monitorParser) parse(text []byte, cut int, op *passive.Op) (counts bool, err error) {
	l := &p.line
	if !l.Parse(bytes.TrimPrefix(text, []byte("+"))) || l.DB < 0 || !isUsable(l.Micros/1e6) {
		return false, errNoFormat
	} else if cut == 0 && text[len(text)-1] != '"' {
		return false, errCutShort
	}
	command, _ := keyspec.Offline(l.Args[0])
	if len(l.Args) > 1 && len(command.Subcommands) > 0 {
		command = command.Subcommand(l.Args[1])
	}
	inScript := string(l.Client) == "lua"
	if !inScript {
		p.client, p.script, p.typed = append(p.client[:0], l.Client...), "", false
	}
	if command.RunsScript() && len(l.Args) > 1 {
		p.names = monitor.AppendUnescaped(p.names[:0], l.Args[1])
		p.script = command.Script(p.names)
		p.typed = split.IsScript(p.script)
	}
	if !command.IsOp(false) {
		return false, nil
	}
	host, _ := monitor.SplitClient(p.client)
	*op = passive.Op{Time: 1000 * l.Micros, Command: command.Name, Client: p.client, Caller: host, RequestBytes: l.Plain + l.Escaped + cut, Accesses: op.Accesses[:0]}
	p.keys, p.names = command.AppendKeys(p.keys[:0], l.Args), p.names[:0]
	for _, key := range p.keys {
		from := len(p.names)
		p.names = monitor.AppendUnescaped(p.names, l.Args[key.Index])
		op.Accesses = append(op.Accesses, model.Access{
			Key: p.names[from:], DB: l.DB, RequestBytes: op.RequestBytes / len(p.keys), Write: key.Write,
			Script: p.script, InScript: inScript, Typed: p.typed, WholeValue: command.ReturnsWholeValue(l.Args),
		})
	}
	return true, nil
}
