package client

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/engine"
)

// reply is a command's result, apart from the command. It is the library's engine.Reply.
type reply struct {
	// value has the type of the command's Val.
	value any
	err   error
	// measured sets these.
	size      int64
	provesKey bool
}

func (r *reply) Size() int64     { return r.size }
func (r *reply) ProvesKey() bool { return r.provesKey }

// measured readies the reply for the engine.
func (r *reply) measured() *reply {
	r.size, r.provesKey = measure(r.value)
	return r
}

// isValueOrNil reports whether a command with that error has a value, or is known to have none.
func isValueOrNil(err error) bool { return err == nil || errors.Is(err, redis.Nil) }

// resultOf returns a reply that shares nothing with the command's caller, or else the command's error.
func resultOf(cmd redis.Cmder, err error) (engine.Reply, error) {
	if !isValueOrNil(err) {
		return nil, err
	}
	private := cmd.Clone()
	_ = sharedReplyOf(cmd).copyTo(private)
	return sharedReplyOf(private).measured(), nil
}

func hasKnownReply(cmd redis.Cmder) bool {
	switch cmd.(type) {
	case *redis.StringCmd, *redis.IntCmd, *redis.BoolCmd, *redis.FloatCmd, *redis.RankWithScoreCmd,
		*redis.StringSliceCmd, *redis.IntSliceCmd, *redis.BoolSliceCmd, *redis.FloatSliceCmd, *redis.ZSliceCmd,
		*redis.MapStringStringCmd, *redis.StringStructMapCmd, *redis.SliceCmd, *redis.Cmd:
		return true
	}
	return false
}

// sharedReplyOf returns a reply that shares the command's memory.
func sharedReplyOf(cmd redis.Cmder) *reply {
	r := &reply{err: cmd.Err()}
	switch cmd := cmd.(type) {
	case *redis.StringCmd:
		r.value = cmd.Val()
	case *redis.IntCmd:
		r.value = cmd.Val()
	case *redis.BoolCmd:
		r.value = cmd.Val()
	case *redis.FloatCmd:
		r.value = cmd.Val()
	case *redis.RankWithScoreCmd:
		r.value = cmd.Val()
	case *redis.StringSliceCmd:
		r.value = cmd.Val()
	case *redis.IntSliceCmd:
		r.value = cmd.Val()
	case *redis.BoolSliceCmd:
		r.value = cmd.Val()
	case *redis.FloatSliceCmd:
		r.value = cmd.Val()
	case *redis.ZSliceCmd:
		r.value = cmd.Val()
	case *redis.MapStringStringCmd:
		r.value = cmd.Val()
	case *redis.StringStructMapCmd:
		r.value = cmd.Val()
	case *redis.SliceCmd:
		r.value = cmd.Val()
	case *redis.Cmd:
		r.value = cmd.Val()
	}
	return r
}

// copyTo gives a copy of the reply to a command of the type that it came from, and returns that command's error.
func (r *reply) copyTo(cmd redis.Cmder) error {
	cmd.SetErr(r.err)
	switch cmd := cmd.(type) {
	case *redis.StringCmd:
		// Its Bytes method hands out the string's own memory.
		cmd.SetVal(strings.Clone(r.value.(string)))
	case *redis.IntCmd:
		cmd.SetVal(r.value.(int64))
	case *redis.BoolCmd:
		cmd.SetVal(r.value.(bool))
	case *redis.FloatCmd:
		cmd.SetVal(r.value.(float64))
	case *redis.RankWithScoreCmd:
		cmd.SetVal(r.value.(redis.RankScore))
	case *redis.StringSliceCmd:
		cmd.SetVal(slices.Clone(r.value.([]string)))
	case *redis.IntSliceCmd:
		cmd.SetVal(slices.Clone(r.value.([]int64)))
	case *redis.BoolSliceCmd:
		cmd.SetVal(slices.Clone(r.value.([]bool)))
	case *redis.FloatSliceCmd:
		cmd.SetVal(slices.Clone(r.value.([]float64)))
	case *redis.ZSliceCmd:
		cmd.SetVal(slices.Clone(r.value.([]redis.Z)))
	case *redis.MapStringStringCmd:
		cmd.SetVal(maps.Clone(r.value.(map[string]string)))
	case *redis.StringStructMapCmd:
		cmd.SetVal(maps.Clone(r.value.(map[string]struct{})))
	case *redis.SliceCmd:
		cmd.SetVal(cloneValue(r.value).([]any))
	case *redis.Cmd:
		cmd.SetVal(cloneValue(r.value))
	}
	return r.err
}

// cloneValue copies what go-redis makes of a reply of unknown type.
func cloneValue(value any) any {
	switch value := value.(type) {
	case []any:
		clone := slices.Clone(value)
		for i := range clone {
			clone[i] = cloneValue(clone[i])
		}
		return clone
	case map[any]any:
		return maps.Clone(value)
	}
	return value
}

// measure returns about how much memory a value takes, and whether it could not
// have come from a key that is missing. Some replies have a zero element for each
// that was asked for, whether it is there or not.
func measure(value any) (bytes int64, provesKey bool) {
	const perElement, perMapEntry = 16, 48
	switch value := value.(type) {
	case string:
		return int64(len(value)), value != ""
	case int64:
		return 0, value != 0
	case float64:
		return 0, value != 0
	case bool:
		return 0, value
	case []string:
		for _, element := range value {
			bytes += perElement + int64(len(element))
			provesKey = provesKey || element != ""
		}
		return bytes, provesKey
	case []redis.Z:
		for _, element := range value {
			member, _ := measure(element.Member)
			bytes += 3*perElement + member
		}
	case map[string]string:
		for field, element := range value {
			bytes += perMapEntry + int64(len(field)+len(element))
		}
	case map[string]struct{}:
		for member := range value {
			bytes += perMapEntry + int64(len(member))
		}
	case map[any]any:
		for field, element := range value {
			both, _ := measure([]any{field, element})
			bytes += both
		}
	case []int64:
		return 8 * int64(len(value)), slices.ContainsFunc(value, func(number int64) bool { return number != 0 })
	case []bool:
		return int64(len(value)), slices.Contains(value, true)
	case []float64:
		return 8 * int64(len(value)), slices.ContainsFunc(value, func(score float64) bool { return score != 0 })
	case []any:
		for _, element := range value {
			size, proof := measure(element)
			bytes += 2*perElement + size
			provesKey = provesKey || proof
		}
		return bytes, provesKey
	}
	return bytes, bytes > 0
}
