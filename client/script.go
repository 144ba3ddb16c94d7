package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
	"github.com/keyheat/keyheat/internal/protocol/split"
	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// scriptOnce is a script that go-redis does not send again after a lost reply.
type scriptOnce struct{ *redis.StringSliceCmd }

func (scriptOnce) NoRetry() bool { return true }

// triesAfter is for the refusals that pass. While its slot moves, a number and its layout are refused for some time.
var triesAfter = map[string]int{"TRYAGAIN": 9, "CLUSTERDOWN": 3, "LOADING": 3, "MASTERDOWN": 3, "READONLY": 3}

func newScriptCmd(ctx context.Context, call []any, keys []string, args []any) *redis.StringSliceCmd {
	words := append(slices.Clip(call), len(keys))
	for _, key := range keys {
		words = append(words, key)
	}
	cmd := redis.NewStringSliceCmd(ctx, append(words, args...)...)
	cmd.SetFirstKeyPos(3)
	return cmd
}

// scriptRunner runs scripts through the application's own client.
type scriptRunner struct{ rdb redis.UniversalClient }

// run tries again only what surely did not run.
func (s scriptRunner) run(ctx context.Context, script *split.Script, keys []string, args ...any) ([]string, error) {
	for try := 1; ; try++ {
		reply, err := s.send(ctx, script, keys, args)
		code := rediserr.Code(err)
		if code == "TRYAGAIN" && script.WorksWithoutLayout() {
			// A write seldom needs the layout.
			if reply, err := s.send(ctx, script, keys[:1], args); split.IsDone(reply) || err != nil && !rediserr.IsOutage(err) {
				return reply, err
			}
		}
		if try >= triesAfter[code] || !engine.Sleep(ctx, 5*time.Millisecond<<try) {
			return reply, err
		}
	}
}

func (s scriptRunner) send(ctx context.Context, script *split.Script, keys []string, args []any) ([]string, error) {
	for call := []any{"evalsha", script.SHA}; ; call = []any{"eval", script.Source} {
		cmd := newScriptCmd(ctx, call, keys, args)
		var sent redis.Cmder = cmd
		if script.Once {
			sent = scriptOnce{cmd}
		}
		if err := s.rdb.Process(ctx, sent); err == nil {
			return cmd.Val(), nil
		} else if !redis.HasErrorPrefix(err, "NOSCRIPT") || call[0] == "eval" {
			return nil, fmt.Errorf("keyheat: %.80q: %w", keys[0], err)
		}
	}
}
