// Package twemproxy reads the proxy's statistics port, which writes one JSON object and closes.
package twemproxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"
)

// Server is one backend's counters, as they were when the port was last read.
type Server struct {
	Requests      float64 `json:"requests"`
	RequestBytes  float64 `json:"request_bytes"`
	ResponseBytes float64 `json:"response_bytes"`
	Connections   int     `json:"server_connections"`
}

// Read returns a pool's servers, by alias or else by address. The pool need not be named if it is the only one.
func Read(ctx context.Context, addr, pool string) (map[string]Server, error) {
	const timeout, maxBytes = time.Second, 16 << 20
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot be reached (%w)", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var all json.RawMessage
	_ = json.NewDecoder(io.LimitReader(conn, maxBytes)).Decode(&all) // on failure, parse finds no pool and says so
	return parse(all, addr, pool)
}

func parse(all json.RawMessage, addr, pool string) (map[string]Server, error) {
	pools := objectsIn(all)
	names := slices.Sorted(maps.Keys(pools))
	switch {
	case len(names) == 0:
		return nil, errors.New("gives no statistics of twemproxy's: its port for them is 22222 by default")
	case pool == "" && len(names) > 1 || pool != "" && pools[pool] == nil:
		return nil, fmt.Errorf("has the pools %.200s: name the target's, as in --proxy-stats %s/%.40s",
			strings.Join(names, ", "), addr, names[0])
	}
	servers := map[string]Server{}
	for name, text := range objectsIn(pools[cmp.Or(pool, names[0])]) {
		var s Server
		if json.Unmarshal(text, &s) == nil {
			servers[name] = s
		}
	}
	return servers, nil
}

// objectsIn returns an object's fields that are objects too, which leaves out the counters beside the pools and the servers.
func objectsIn(object json.RawMessage) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(object, &fields) // on failure, there are no fields
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return value[0] != '{' })
	return fields
}
