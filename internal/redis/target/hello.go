package target

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/rediserr"
)

// NewClient returns a client that sends HELLO only to log in. That saves a round trip, which can take a second on a saturated node.
// The options must be those of ClientOptions, which leave HELLO nothing else to do.
func NewClient(options *redis.Options) *redis.Client {
	client := redis.NewClient(options)
	client.AddHook(skipHello{})
	return client
}

// skipHello is a hook that answers HELLO as an old server would. go-redis then logs in with AUTH, if it has a password.
type skipHello struct{ evenToLogIn bool }

func (skipHello) DialHook(next redis.DialHook) redis.DialHook { return next }

func (skipHello) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h skipHello) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" && (h.evenToLogIn || !slices.Contains(cmd.Args(), "auth")) {
			return rediserr.Error("ERR unknown command 'hello'")
		}
		return next(ctx, cmd)
	}
}
