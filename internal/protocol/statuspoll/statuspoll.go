// Package statuspoll asks the applications a question over Pub/Sub, and gathers their answers.
package statuspoll

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/internal/redis/pubsub"
)

const (
	maxAnswers = 4096
	// grace is the extra time allowed for an answer to arrive from an application that may be busy.
	grace = 500 * time.Millisecond
)

// Run asks each instance which rules it follows. subscribers is how many answers to expect.
func Run(ctx context.Context, client *redis.Client, prefix rule.Prefix, subscribers int) ([]*tapline.Line, error) {
	within := min(time.Duration(max(subscribers, 50))*time.Millisecond, 3*time.Second)
	question := rule.Message{StatusPoll: &rule.StatusPoll{WithinMs: within.Milliseconds()}}
	return ask(ctx, client, prefix, question, subscribers, within+grace)
}

// Count asks each instance for one line of counts. In a large fleet, only a random subset answers in time.
func Count(ctx context.Context, client *redis.Client, prefix rule.Prefix, subscribers int) ([]*tapline.Line, error) {
	const lengthMs, msPerSubscriber = 500, 10
	invite := &rule.Invite{ForMs: lengthMs, EveryMs: min(int64(subscribers)*msPerSubscriber, 5000), MaxBytes: 4096}
	return ask(ctx, client, prefix, rule.Message{Invite: invite}, subscribers, lengthMs*time.Millisecond+grace)
}

// ask publishes the question, and returns when that many instances have answered or the wait is over.
func ask(
	ctx context.Context, client *redis.Client, prefix rule.Prefix, question rule.Message, subscribers int, wait time.Duration,
) ([]*tapline.Line, error) {
	subscription, err := pubsub.Subscribe(ctx, client, prefix.Tap())
	if err != nil {
		return nil, err
	}
	defer subscription.Close()
	if err := client.Publish(ctx, prefix.Control(), question.Encode()).Err(); err != nil || subscribers <= 0 {
		return nil, err
	}
	type instance struct{ app, id string }
	answers := map[instance]*tapline.Line{}
	err = subscription.Receive(ctx, time.Now().Add(wait), func(payload string) bool {
		var line tapline.Line
		valid := json.Unmarshal([]byte(payload), &line) == nil && line.V == tapline.Version
		// Another keyheat's status poll is answered on the same channel, by lines that hold no counts.
		if valid && (question.Invite == nil || line.Ms > 0) {
			answers[instance{line.App, line.Instance}] = &line
		}
		return len(answers) < min(subscribers, maxAnswers)
	})
	if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Values(answers)), nil
}

// Problem returns the commonest thing that the instances say is wrong with a revision of a rule, and how many have any problem with it.
func Problem(answers []*tapline.Line, rev int64) (text string, instances int) {
	counts := map[string]int{}
	for _, line := range answers {
		if i := slices.IndexFunc(line.RuleProblems, func(p tapline.RuleProblem) bool { return p.Rev == rev }); i >= 0 {
			own := line.RuleProblems[i].Text
			instances++
			counts[own]++
			if counts[own] > counts[text] {
				text = own
			}
		}
	}
	return escape.Text(fmt.Sprintf("%.300s", text)), instances
}

// AllList reports whether every answer's list of rules reaches back to the revision. If not, Following counts too few.
func AllList(answers []*tapline.Line, rev int64) bool {
	return !slices.ContainsFunc(answers, func(line *tapline.Line) bool { return rev < line.ListsRulesFrom() })
}

// Following returns how many of the instances that answered follow the given revision of a rule.
func Following(answers []*tapline.Line, rev int64) (count int) {
	for _, line := range answers {
		if slices.Contains(line.Rules, rev) {
			count++
		}
	}
	return count
}
