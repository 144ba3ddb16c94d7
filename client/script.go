package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/split"
)

// scriptOnce is as sendOnce.
type scriptOnce struct{ *redis.StringSliceCmd }

func (scriptOnce) NoRetry() bool { return true }

// triesAfter is for the refusals that pass. While its slot moves, a number and its layout are refused for some time.
var triesAfter = map[string]int{"TRYAGAIN": 9, "CLUSTERDOWN": 3, "LOADING": 3, "MASTERDOWN": 3, "READONLY": 3}

// runScript goes through the application's own client. It tries again only what surely did not run.
func (h *Heat) runScript(ctx context.Context, script *split.Script, keys []string, args ...any) ([]string, error) {
	words := []any{"evalsha", script.SHA, len(keys)}
	for _, key := range keys {
		words = append(words, key)
	}
	words = append(words, args...)
	for try := 1; ; try++ {
		cmd := redis.NewStringSliceCmd(ctx, slices.Clone(words)...)
		cmd.SetFirstKeyPos(3)
		var sent redis.Cmder = cmd
		if script.Once {
			sent = scriptOnce{cmd}
		}
		err := h.router.client.Process(ctx, sent)
		switch code, _ := refusalOf(err); {
		case err == nil:
			return cmd.Val(), nil
		case code == "NOSCRIPT" && words[0] != "eval":
			words[0], words[1] = "eval", script.Source
		case try >= triesAfter[code] || !sleep(ctx, 5*time.Millisecond<<try):
			return nil, fmt.Errorf("keyheat: %.80q: %w", keys[0], err)
		}
	}
}
