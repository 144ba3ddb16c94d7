// Package statuspoll asks the applications a question over Pub/Sub, and gathers their answers.
package statuspoll

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const (
	maxAnswers = 4096
	// grace is for an answer to travel, from an application that may be busy.
	grace = 500 * time.Millisecond
)

// Run asks which rules each of that many listeners follows.
func Run(ctx context.Context, client *redis.Client, prefix rule.Prefix, listeners int) ([]*tapline.Line, error) {
	within := min(time.Duration(max(listeners, 50))*time.Millisecond, 3*time.Second)
	question := rule.Message{StatusPoll: &rule.StatusPoll{WithinMs: within.Milliseconds()}}
	return ask(ctx, client, prefix, question, listeners, within+grace)
}

// Count asks for one line of counts. Of a large fleet, only a random part answers in the time.
func Count(ctx context.Context, client *redis.Client, prefix rule.Prefix, listeners int) ([]*tapline.Line, error) {
	const lengthMs, msPerListener = 500, 10
	question := rule.Message{Invite: &rule.Invite{ForMs: lengthMs, EveryMs: min(int64(listeners)*msPerListener, 5000), MaxBytes: 4096}}
	return ask(ctx, client, prefix, question, listeners, lengthMs*time.Millisecond+grace)
}

func ask(ctx context.Context, client *redis.Client, prefix rule.Prefix, question rule.Message, listeners int, wait time.Duration) ([]*tapline.Line, error) {
	subscription := client.Subscribe(ctx, prefix.Tap())
	defer func() { _ = subscription.Close() }()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	if _, err := subscription.ReceiveTimeout(ctx, client.Options().ReadTimeout); err != nil {
		return nil, err
	}
	if err := client.Publish(ctx, prefix.Control(), question.Encode()).Err(); err != nil {
		return nil, err
	}
	type sender struct{ app, instance string }
	answers := map[sender]*tapline.Line{}
	for deadline := time.Now().Add(wait); len(answers) < min(listeners, maxAnswers) && time.Now().Before(deadline); {
		received, err := subscription.ReceiveTimeout(ctx, max(time.Until(deadline), time.Millisecond))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return nil, err
		}
		var line tapline.Line
		message, isMessage := received.(*redis.Message)
		// Another keyheat's questions are answered on the same channel.
		if isMessage && json.Unmarshal([]byte(message.Payload), &line) == nil && line.V == tapline.Version && (question.Invite == nil || line.Ms > 0) {
			answers[sender{line.App, line.Instance}] = &line
		}
	}
	return slices.Collect(maps.Values(answers)), nil
}

// Following counts the answers that name a revision.
func Following(answers []*tapline.Line, rev int64) (count int) {
	for _, line := range answers {
		if slices.Contains(line.Rules, rev) {
			count++
		}
	}
	return count
}
