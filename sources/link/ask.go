package link

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/redis/info"
)

// The features that several sources need.
var (
	Type     = Feature{"TYPE", "keys' types and sizes are unknown", "+type ~*"}
	Select   = Feature{"SELECT", "keys outside database 0 are not probed", "+select"}
	ReadOnly = Feature{"READONLY", "keys on cluster replicas are not probed", "+readonly"}
)

// Question is one command of a feature. Answer gets it unless it is refused.
type Question struct {
	Feature Feature
	Cmd     *redis.Cmd
	Answer  func(*redis.Cmd)
}

// Ask sends the questions that the node allows, in one round trip.
func (l *Link) Ask(ctx context.Context, questions []Question) {
	questions = slices.DeleteFunc(questions, func(q Question) bool { return !l.Allowed(q.Feature) })
	cmds := make([]redis.Cmder, len(questions))
	for i, q := range questions {
		cmds[i] = q.Cmd
	}
	if l.Do(ctx, cmds...) != nil {
		return
	}
	// An ACL may cover only some keys, so one answer outweighs any refusals.
	outcomes := map[Feature]error{}
	for _, q := range questions {
		err := q.Cmd.Err()
		if err == nil || errors.Is(err, redis.Nil) {
			q.Answer(q.Cmd)
			err = nil
		}
		if _, seen := outcomes[q.Feature]; !seen || err == nil {
			outcomes[q.Feature] = err
		}
	}
	for feature, err := range outcomes {
		l.Note(feature, err)
	}
}

// Try sends one command of a feature if the node allows it, and reports whether it was answered.
func (l *Link) Try(ctx context.Context, f Feature, cmd redis.Cmder) bool {
	return l.Allowed(f) && l.Do(ctx, cmd) == nil && l.Note(f, cmd.Err())
}

// state is that of the link's connection.
type state struct {
	session, db int
	readOnly    bool
}

// Enter readies the connection for the keys of a database.
func (l *Link) Enter(ctx context.Context, server *info.Info, db int) bool {
	s := &l.state
	if s.session != l.Session {
		*s = state{session: l.Session}
	}
	needsReadOnly := server.Mode == info.Cluster && server.IsReplica
	var questions []Question
	if needsReadOnly && !s.readOnly {
		questions = append(questions, Question{ReadOnly, redis.NewCmd(ctx, "READONLY"), func(*redis.Cmd) { s.readOnly = true }})
	}
	if db != s.db {
		questions = append(questions, Question{Select, redis.NewCmd(ctx, "SELECT", db), func(*redis.Cmd) { s.db = db }})
	}
	l.Ask(ctx, questions)
	return s.db == db && (s.readOnly || !needsReadOnly)
}
