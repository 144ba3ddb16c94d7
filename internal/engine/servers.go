package engine

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Servers is the application's view of its Redis. A server is given as the options with which the application reaches it.
type Servers interface {
	// Ready returns nil once the adapter will notice the application's writes on every server.
	Ready(context.Context) error
	PrimaryOf(ctx context.Context, key string) (*redis.Options, error)
	// ReplicasOf returns the replicas of the key's primary, given their addresses in the primary's INFO.
	ReplicasOf(ctx context.Context, key string, inInfo []string) ([]*redis.Options, error)
	// BroadcastNodes returns the servers whose subscribers get a message that is published on the key's primary.
	BroadcastNodes(ctx context.Context, key string) ([]*redis.Options, error)
	Groups() []Group
	// IsRing reports whether the application spreads its keys over servers that know nothing of each other.
	IsRing() bool
	// Reload is called after a server has failed, or has redirected a command.
	Reload()
}

// Group is the servers that share Pub/Sub, and that one keyheat watches.
type Group struct {
	ID string
	// RuleHashes is how many of the rule hashes to read. On a single server, one has all that the others do.
	RuleHashes int
	// PrimaryOf is that of Servers, but within the group.
	PrimaryOf func(ctx context.Context, key string) (*redis.Options, error)
}

// SingleServer returns the group of a server that shares Pub/Sub with no other.
func SingleServer(options *redis.Options) Group {
	return Group{ID: options.Addr, RuleHashes: 1, PrimaryOf: func(context.Context, string) (*redis.Options, error) { return options, nil }}
}
