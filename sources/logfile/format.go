package logfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// field is one piece of information in a line of an access log.
type field int

const (
	keyField field = iota
	timeField
	commandField
	clientField
	dbField
	nodeField
	requestBytesField
	replyBytesField
	latencyField
	latencyMsField
	latencyUsField
	missField
	errorField
	fieldCount
)

// fieldNames lists each field's own name, and then its other usual names in JSON logs.
var fieldNames = [fieldCount][]string{
	{"key", "keys"}, {"time", "ts", "timestamp", "@timestamp"}, {"command", "cmd"}, {"client"}, {"db"}, {"node"},
	{"request_bytes"}, {"reply_bytes"}, {"latency_s"}, {"latency_ms"}, {"latency_us"}, {"miss"}, {"error"},
}

// Format says where an access log's lines have each field. The zero value takes JSON with the usual names.
type Format struct {
	// names holds the JSON names that the user gave with --log-fields.
	names   [fieldCount][]string
	pattern *regexp.Regexp
	// groups has the field of each of the pattern's named groups, by its number.
	groups map[int]field
}

func fieldNamed(name string) (field, error) {
	var own []string
	for _, names := range fieldNames {
		own = append(own, names[0])
	}
	if at := slices.Index(own, name); at >= 0 {
		return field(at), nil
	}
	return 0, fmt.Errorf("there is no field %.40q: choose from %s", name, strings.Join(own, ", "))
}

// NewFormat takes entries such as key=redis.key for JSON, or else a pattern with named groups.
func NewFormat(entries []string, pattern string) (f Format, err error) {
	if len(entries) > 0 && pattern != "" {
		return f, errors.New("--log-fields is for JSON and --log-pattern for text: give one")
	}
	for _, entry := range entries {
		name, inLog, _ := strings.Cut(entry, "=")
		which, err := fieldNamed(strings.TrimSpace(name))
		inLog = strings.TrimSpace(inLog)
		if err == nil && inLog == "" {
			err = fmt.Errorf("write %s=NAME, with the name that it has in the log", name)
		}
		if err != nil {
			return f, fmt.Errorf("--log-fields: %w", err)
		}
		f.names[which] = append(f.names[which], inLog)
	}
	if pattern == "" {
		return f, nil
	}
	f.pattern, err = regexp.Compile(pattern)
	if err != nil {
		return f, fmt.Errorf("--log-pattern: %w", err)
	} else if f.pattern.SubexpIndex("key") < 0 {
		return f, errors.New(`--log-pattern needs a group for the key, such as (?P<key>\S+)`)
	}
	f.groups = map[int]field{}
	for number, name := range f.pattern.SubexpNames() {
		if name == "" {
			continue
		}
		if f.groups[number], err = fieldNamed(name); err != nil {
			return f, fmt.Errorf("--log-pattern: %w", err)
		}
	}
	return f, nil
}

func (f *Format) namesOf(which field) []string {
	if len(f.names[which]) > 0 {
		return f.names[which]
	}
	return fieldNames[which]
}
