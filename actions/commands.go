package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/actions/journal"
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// command is one that a change sends, or that a script of it runs.
type command struct {
	node *node
	args []any
}

// needs adds a command whose permission is checked.
func (d *draft) needs(n *node, args ...any) { d.commands = append(d.commands, command{n, args}) }

// sends adds one that the plan shows too.
func (d *draft) sends(n *node, note string, words ...string) {
	args, shown := make([]any, len(words)), make([]string, len(words))
	for i, word := range words {
		args[i], shown[i] = word, escape.Word(word)
	}
	d.needs(n, args...)
	d.Commands = append(d.Commands, strings.TrimSpace(fmt.Sprintf("%s  %s  %s", n.addr, strings.Join(shown, " "), note)))
}

// listCommands follows run.execute step by step.
func (d *draft) listCommands(ctx context.Context) {
	const mostShown = 2
	for i, e := range d.change.Expiries {
		key, shown := string(e.Key), len(d.Commands)
		n, words := d.site.primaryOf(ctx, key), []string{"PEXPIREAT", key, strconv.FormatInt(e.ToMs, 10)}
		if e.ToMs == journal.NoExpiry {
			words = []string{"PERSIST", key}
		}
		d.needsScript(n, key)
		d.sends(n, "(in a script, if the expiry is still as planned)", words...)
		if i >= mostShown {
			d.Commands = d.Commands[:shown]
		}
	}
	if more := len(d.change.Expiries) - mostShown; more > 0 {
		d.Commands = append(d.Commands, fmt.Sprintf("and the same for %d more", more))
	}
	if change := d.change.Split; change != nil && change.Type == journal.Number {
		d.listNumber(ctx, change)
	} else if change != nil {
		d.listShards(ctx, change)
	}
	if len(d.change.Revisions) > 0 {
		d.listRevision(ctx, &d.change.Revisions[0])
	}
	if more := len(d.change.Revisions) - 1; more > 0 {
		d.Commands = append(d.Commands, fmt.Sprintf("and a rule like it for %d more", more))
	}
}

func (d *draft) needsScript(n *node, key string) {
	d.needs(n, "EVAL", "", 1, key)
	d.needs(n, "PTTL", key)
}

func (d *draft) listRevision(ctx context.Context, revision *journal.Revision) {
	r, prefix := &revision.Rule, d.operator.Prefix
	if copies := copiesOf(r); len(copies) > 0 {
		source := d.site.primaryOf(ctx, string(r.Key))
		d.sends(source, "", "DUMP", string(r.Key))
		for _, name := range copies {
			n := d.site.primaryOf(ctx, name)
			if d.needs(n, "UNLINK", name); r.Kind == rule.Kept {
				d.sends(n, "(by the keeper, again and again, while the name is free or keyheat's)", "RESTORE", name, "EXPIRY", "VALUE", "REPLACE", "ABSTTL")
				d.sends(n, "", "SET", prefix.Marker(name), "OWNER", "PXAT", "EXPIRY")
				d.needsMarker(n, name)
			} else {
				d.sends(n, "", "RESTORE", name, "EXPIRY", "VALUE", "ABSTTL")
			}
		}
	}
	homes := d.homes(ctx, r.Kind)
	for _, h := range homes {
		d.sends(h.node, "", "HSET", h.key, r.Field(), "RULE")
		d.needsScript(h.node, h.key)
		d.needs(h.node, "HGET", h.key, "")
		d.needs(h.node, "HDEL", h.key, "")
		d.needs(h.node, "HRANDFIELD", h.key)
		d.needs(h.node, "PEXPIREAT", h.key, 0)
	}
	if r.Kind != rule.Kept && len(homes) > 0 {
		d.sends(homes[0].node, "", "PUBLISH", prefix.Control(), "RULE")
	}
	for _, name := range obsoleteCopies(revision) {
		if n := d.site.primaryOf(ctx, name); r.Kind == rule.Kept {
			d.sends(n, "(in a script, if it is still keyheat's)", "UNLINK", name)
			d.needsMarker(n, name)
		} else {
			d.sends(n, "", "UNLINK", name)
		}
	}
	text := []rune(escape.Text(string(r.Encode())))
	d.Commands = append(d.Commands, "RULE is "+string(text[:min(len(text), 1000)]),
		"Each HSET runs in a script that yields to another operator's newer rule.")
}

func (d *draft) needsMarker(n *node, name string) {
	d.needsScript(n, name)
	d.needs(n, "GET", d.operator.Prefix.Marker(name))
	d.needs(n, "UNLINK", d.operator.Prefix.Marker(name))
}

func (d *draft) checkPermissions(ctx context.Context) {
	byNode := map[*node][]command{}
	for _, c := range d.commands {
		if c.node.err == nil {
			byNode[c.node] = append(byNode[c.node], c)
		}
	}
	for n, commands := range byNode {
		err := d.rehearse(ctx, n, commands)
		if refused, ok := errors.AsType[refusal](err); ok && refused.forbids() {
			d.objectToPermission(refused)
			return
		} else if err != nil {
			d.object(Warning, "missing-permission", "", "The permissions could not be checked: %v.", err)
			return
		}
	}
}

func (d *draft) objectToPermission(refused refusal) {
	instead := fmt.Sprintf("Grant +%s, with the keys and channels that it names; docs/actions.md has the whole ACL rule.", strings.ToLower(refused.command))
	d.object(Refusal, "missing-permission", instead, "%v.", refused)
}

// ask turns a missing permission into its guard.
func (d *draft) ask(ctx context.Context, n *node, cmds ...redis.Cmder) error {
	if n.err != nil {
		d.object(Refusal, "unanswering-node", "", "%v.", n.err)
		return nil
	}
	err := n.require(ctx, cmds...)
	if refused, ok := errors.AsType[refusal](err); ok && refused.forbids() {
		d.objectToPermission(refused)
		return nil
	}
	return err
}

// rehearse queues the commands in a transaction that it never runs. The server
// checks each against the ACL as it is queued, on every version.
func (d *draft) rehearse(ctx context.Context, n *node, commands []command) error {
	// On a second connection, which has not seen MULTI, the commands would run.
	stage := d.site.singleConnection(n)
	defer stage.client.Close()
	if err := stage.require(ctx, redis.NewCmd(ctx, "MULTI")); err != nil {
		return err
	}
	for batch := range slices.Chunk(commands, keysAtOnce) {
		var cmds []redis.Cmder
		for _, c := range batch {
			cmds = append(cmds, redis.NewCmd(ctx, c.args...))
		}
		if err := stage.do(ctx, cmds...); err != nil {
			return err
		}
		for _, cmd := range cmds {
			if refused, ok := errors.AsType[refusal](stage.refusalOf(cmd)); ok && refused.forbids() {
				return refused
			}
		}
	}
	return nil
}
