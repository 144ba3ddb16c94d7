package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

// Kind is a kind of rule.
type Kind string

// The kinds of rule.
const (
	// Cache serves a key's reads from this process's memory.
	Cache Kind = "cache"
	// Copies spreads them over copies of the key on other nodes.
	Copies Kind = "copies"
	// ReplicaReads spreads them over the replicas of the key's node.
	ReplicaReads Kind = "replica-reads"
	// Limit sheds those above a rate.
	Limit Kind = "limit"
	// Merge sends a key's concurrent increments as one.
	Merge Kind = "merge"
)

// Options says how to attach. Every field is optional.
type Options struct {
	// App and Instance name this process on keyheat's screen. The defaults are
	// the program's name, and the host's with the process id.
	App, Instance string

	// Tap is where keyheat listens: unix://PATH, tcp://HOST:PORT or
	// tls://HOST:PORT. With or without one, keyheat can ask for counts over Pub/Sub.
	Tap string
	// TapToken is the secret that a tap beyond loopback demands.
	TapToken string
	// TapTLS sets up TLS to the tap, such as for a private CA.
	TapTLS *tls.Config

	// Prefix begins the names of keyheat's keys and channels. The default is "keyheat:".
	Prefix string

	// Accept lists the kinds of rule to follow. Nil is all but Limit; an empty list is none.
	Accept []Kind
	// Never lists keys that no rule may touch. In a pattern, * stands for any
	// run of bytes and ? for one character.
	Never []string
	// MaxStale caps how old a read may be, whatever a rule says. The default is 30 s.
	MaxStale time.Duration
	// CacheBytes caps the local cache. The default is 32 MiB.
	CacheBytes int64
	// MaxValueBytes is the largest value that is cached or copied. The default is 1 MiB.
	MaxValueBytes int64

	// PromoteAbove, if set, caches a key for a second at a time while this process
	// reads it more often a second than that, and seldom writes it. It needs no rule.
	PromoteAbove float64

	// Fallback answers a read that a limit sheds, if no earlier value is known. It
	// sets the command's value and returns nil, or returns the command's error.
	// Without one, that is a *LimitError.
	Fallback func(ctx context.Context, cmd redis.Cmder) error

	// OnError is told, once each, of what keeps a rule or the tap from working: a
	// missing permission, or a rule that cannot be read. It runs on a goroutine of its own.
	OnError func(error)

	tap   tapline.Address
	never *regexp.Regexp
}

// attachments keeps the default names of one process's attachments apart.
var attachments atomic.Int64

// complete checks the options, and fills in the defaults.
func (o *Options) complete() (err error) {
	if max(len(o.App), len(o.Instance)) > tapline.MaxNameBytes {
		return fmt.Errorf("the names in App and Instance may have %d bytes", tapline.MaxNameBytes)
	}
	host, _ := os.Hostname() // the process id will do alone
	instance := fmt.Sprintf("%.24s-%d", host, os.Getpid())
	if number := attachments.Add(1); number > 1 {
		instance += fmt.Sprint(".", number)
	}
	o.App, o.Instance = cmp.Or(o.App, fmt.Sprintf("%.32s", filepath.Base(os.Args[0]))), cmp.Or(o.Instance, instance)

	if o.Tap != "" && o.Tap != "pubsub" {
		if o.tap, err = tapline.ParseAddress(o.Tap); err != nil {
			return fmt.Errorf("the Tap %q: %w", o.Tap, err)
		}
	}
	o.Prefix = cmp.Or(o.Prefix, string(rule.DefaultPrefix))
	if err := rule.Prefix(o.Prefix).Check(); err != nil {
		return err
	}
	if o.MaxStale < 0 || o.CacheBytes < 0 || o.MaxValueBytes < 0 || !(o.PromoteAbove >= 0) {
		return errors.New("none of MaxStale, CacheBytes, MaxValueBytes and PromoteAbove may be negative")
	}
	o.MaxStale, o.CacheBytes = cmp.Or(o.MaxStale, 30*time.Second), cmp.Or(o.CacheBytes, 32<<20)
	o.MaxValueBytes = min(cmp.Or(o.MaxValueBytes, 1<<20), 1<<30)

	if o.Accept = slices.Clone(o.Accept); o.Accept == nil {
		o.Accept = []Kind{Cache, Copies, ReplicaReads, Merge}
	}
	for _, kind := range o.Accept {
		if !slices.Contains([]Kind{Cache, Copies, ReplicaReads, Limit, Merge}, kind) {
			return fmt.Errorf("there is no kind of rule %q to Accept", kind)
		}
	}
	o.never, err = compilePatterns(o.Never)
	return err
}

func compilePatterns(patterns []string) (*regexp.Regexp, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")
	var choices []string
	for _, pattern := range patterns {
		// Taking a class as plain text would leave the keys that it meant unprotected.
		if strings.Contains(pattern, "[") {
			return nil, fmt.Errorf("the pattern %q in Never has a [, but only * and ? are known: write ? in its place", pattern)
		}
		choices = append(choices, wildcards.Replace(regexp.QuoteMeta(pattern)))
	}
	never, err := regexp.Compile("(?s)^(?:" + strings.Join(choices, "|") + ")$")
	if err != nil {
		return nil, fmt.Errorf("a pattern in Never: %w", err)
	}
	return never, nil
}

func (o *Options) accepts(kind rule.Kind) bool { return slices.Contains(o.Accept, Kind(kind)) }

func (o *Options) protects(key string) bool { return o.never != nil && o.never.MatchString(key) }
