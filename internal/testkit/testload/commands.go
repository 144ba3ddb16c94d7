package testload

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/internal/testkit/workload"
)

// In a command's template, these stand for a key that is drawn anew, and for a value of the stream's size.
const (
	anyKey   = "{key}"
	anyValue = "{value}"
)

const (
	hashField  = "body"
	loopScript = "for _ = 1, ARGV[1] do redis.call('GET', KEYS[1]) end return 1"
)

// template returns the arguments of a stream's command.
func template(s workload.Stream) []string {
	switch s.Command {
	case "SET":
		return []string{"SET", anyKey, anyValue}
	case "SETEX":
		return []string{"SETEX", anyKey, "3600", anyValue}
	case "HGET":
		return []string{"HGET", anyKey, hashField}
	case "LPOS":
		// The list has no such member, so the server reads all of it.
		return []string{"LPOS", anyKey, strings.Repeat("?", s.MaxBytes)}
	case "EVAL":
		return []string{"EVAL", loopScript, "1", anyKey, strconv.Itoa(s.Members)}
	case "MGET":
		args := append([]string{"MGET"}, slices.Repeat([]string{anyKey}, s.Members)...)
		if s.AlsoKey != "" {
			args[1] = s.AlsoKey
		}
		return args
	}
	return []string{s.Command, anyKey}
}

// Store gives the server the values that the workload reads.
func Store(t testing.TB, server *testserver.Server, w workload.Workload) {
	t.Helper()
	const commandsInPipeline, membersInPush, bytesInPiece = 1000, 500, 50_000
	ctx, pipe := t.Context(), server.Admin.Pipeline()
	flush := func() {
		if _, err := pipe.Exec(ctx); err != nil {
			t.Fatal("storing the workload's values: ", err)
		}
	}
	stored := map[workload.Keys]bool{}
	for _, s := range w.Streams {
		if s.Writes() || stored[s.Keys] {
			continue
		}
		stored[s.Keys] = true
		longest := strings.Repeat("v", s.MaxBytes)
		if s.AlsoKey != "" {
			pipe.Set(ctx, s.AlsoKey, longest, 0)
		}
		for key := range s.Keys.Count {
			name, value := s.Keys.NameOf(key), longest[:s.ValueBytes(key)]
			switch s.Command {
			case "HGET":
				pipe.HSet(ctx, name, hashField, value)
				for field := 1; field < s.Members; field++ {
					pipe.HSet(ctx, name, field, value)
				}
			case "LPOS":
				// One huge RPUSH would leave signs of a large request, and keyheat would rightly hold off sampling.
				for members := range slices.Chunk(slices.Repeat([]any{value}, s.Members), membersInPush) {
					pipe.RPush(ctx, name, members...)
					flush()
				}
			default:
				// A large value is stored in pieces, for the same reason.
				pipe.Set(ctx, name, value[:min(len(value), bytesInPiece)], 0)
				for at := bytesInPiece; at < len(value); at += bytesInPiece {
					pipe.Append(ctx, name, value[at:min(at+bytesInPiece, len(value))])
					flush()
				}
			}
			if pipe.Len() >= commandsInPipeline {
				flush()
			}
		}
	}
	flush()
}
