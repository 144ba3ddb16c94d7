package actions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/slot"
	"github.com/keyheat/keyheat/internal/redis/target"
)

// node is one server, which is asked about itself once.
type node struct {
	addr   string
	target *target.Target
	client *redis.Client

	once sync.Once
	// err is why it cannot be used. What follows is set only without one.
	err  error
	info *info.Info
	// ahead is its clock less this machine's.
	ahead      time.Duration
	clusterIDs []string
	migrating  []int
}

func (n *node) inspect(ctx context.Context) error {
	if n.addr == "" {
		return errors.New("no primary serves the slot")
	}
	text, now := redis.NewStringCmd(ctx, "INFO"), redis.NewTimeCmd(ctx, "TIME")
	if err := n.require(ctx, text, now); err != nil {
		return err
	}
	n.info, n.ahead = info.Parse(text.Val()), time.Until(now.Val())
	if n.info.Mode != info.Cluster {
		return nil
	}
	members := redis.NewStringCmd(ctx, "CLUSTER", "NODES")
	if err := n.require(ctx, members); err != nil {
		return err
	}
	for line := range strings.Lines(members.Val()) {
		id, _, _ := strings.Cut(line, " ")
		n.clusterIDs = append(n.clusterIDs, id)
	}
	// A node lists only its own migrations.
	for _, match := range migration.FindAllStringSubmatch(members.Val(), -1) {
		number, _ := strconv.Atoi(match[1])
		n.migrating = append(n.migrating, number)
	}
	return nil
}

func (n *node) now() time.Time { return time.Now().Add(n.ahead) }

func (n *node) migrates(key string) bool { return slices.Contains(n.migrating, slot.Of(key)) }

// unanswered is the error of commands that may or may not have run.
type unanswered struct{ error }

// refusal is the error of a command that did not run.
type refusal struct {
	addr, command, words string
}

func (r refusal) Error() string { return fmt.Sprintf("%s refused %s: %s", r.addr, r.command, r.words) }

// forbids reports whether the command will never run for this user.
func (r refusal) forbids() bool {
	return strings.HasPrefix(r.words, "NOPERM") || strings.HasPrefix(r.words, "ERR unknown")
}

// do sends the commands once, in one round trip. A refusal is in the command that was refused.
func (n *node) do(ctx context.Context, cmds ...redis.Cmder) error {
	pipe := n.client.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...) // only queues
	_, _ = pipe.Exec(ctx)               // each command has its own error
	for _, cmd := range cmds {
		if _, refused := target.Refusal(cmd.Err()); cmd.Err() != nil && !refused && !errors.Is(cmd.Err(), redis.Nil) {
			return unanswered{n.target.ExplainLoss(n.addr, cmd.Err())}
		}
	}
	return nil
}

// require is do for commands that must all succeed.
func (n *node) require(ctx context.Context, cmds ...redis.Cmder) error {
	if err := n.do(ctx, cmds...); err != nil {
		return err
	}
	for _, cmd := range cmds {
		if err := n.refusalOf(cmd); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) refusalOf(cmd redis.Cmder) error {
	if words, refused := target.Refusal(cmd.Err()); refused {
		return refusal{n.addr, strings.ToUpper(cmd.Name()), words}
	}
	return nil
}
