package tap

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	fastjson "github.com/goccy/go-json"

	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

// maxCount is far above any real count, and keeps sums from overflowing.
const maxCount = 1e12

// decode parses and validates a line. It returns what it could read even with an error. The error never quotes the line,
// which may hold the token.
func decode(text []byte) (*tapline.Line, error) {
	var line tapline.Line
	// The standard decoder takes over a microsecond for each key, but explains a fault better.
	err := fastjson.Unmarshal(text, &line)
	if err != nil {
		line = tapline.Line{}
		err = json.Unmarshal(text, &line)
	}
	wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case line.V > tapline.Version:
		err = fmt.Errorf("version %d is not known: this keyheat reads %d", line.V, tapline.Version)
	case isWrongType && wrongType.Field == "":
		err = errors.New("a line must be one JSON object")
	case isWrongType:
		field := wrongType.Field[strings.LastIndexByte(wrongType.Field, '.')+1:]
		err = fmt.Errorf("%q has the wrong type: counts are whole numbers, and names are strings", field)
	case err != nil:
		err = fmt.Errorf("the line cannot be read as JSON: %w", err)
	case !utf8.Valid(text):
		err = errors.New(`the line is not UTF-8: send a key of other bytes as "key_base64"`)
	default:
		err = check(&line)
	}
	return &line, err
}

func check(line *tapline.Line) error {
	switch {
	case line.V != tapline.Version:
		return fmt.Errorf(`a line needs "v": %d`, tapline.Version)
	case max(len(line.App), len(line.Instance)) > tapline.MaxNameBytes:
		return fmt.Errorf(`"app" and "instance" may have %d bytes`, tapline.MaxNameBytes)
	case max(len(line.Keys), len(line.Nodes)) > tapline.MaxKeys:
		return fmt.Errorf("a line may have %d keys: send the busiest", tapline.MaxKeys)
	case (line.Ms != 0 || len(line.Keys) > 0) && (line.Ms < 1 || line.Ms > tapline.MaxMs):
		return fmt.Errorf(`"ms" must be from 1 to %d`, tapline.MaxMs)
	case !areCounts(line.Ops, line.Dropped):
		return errors.New(`"ops" and "dropped" must be from 0 to 10^12`)
	}
	for i, node := range line.Nodes {
		if !areCounts(node.Ops) {
			return fmt.Errorf(`nodes[%d]: "ops" must be from 0 to 10^12`, i)
		}
	}
	for i := range line.Keys {
		if problem := checkCount(&line.Keys[i], len(line.Nodes)); problem != "" {
			return fmt.Errorf("keys[%d]: %s", i, problem)
		}
	}
	return nil
}

func checkCount(k *tapline.Count, nodes int) (problem string) {
	switch {
	case k.Key == nil && k.KeyBase64 == nil:
		return `it needs "key" or "key_base64"`
	case !areCounts(int64(k.DB), k.Reads, k.Writes, k.Scripts, k.Misses, k.Bytes, k.Local, k.Shed):
		return `"db" and the counts must be from 0 to 10^12`
	case k.Node < 0 || k.Node >= max(nodes, 1):
		return `"node" must be a position in "nodes"`
	case len(k.Command) > tapline.MaxNameBytes:
		return fmt.Sprintf(`"command" may have %d bytes`, tapline.MaxNameBytes)
	}
	return ""
}

func areCounts(counts ...int64) bool {
	for _, count := range counts {
		if count < 0 || count > maxCount {
			return false
		}
	}
	return true
}
