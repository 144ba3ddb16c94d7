// Package tap takes exact counts from applications, over a socket or over the
// watched Redis's Pub/Sub.
package tap

import (
	"context"
	"crypto/tls"
	"io/fs"
	"net"
	"sync"
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/protocol/tapline"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Options are the user's choices. Without PubSub or an Address there is no tap.
type Options struct {
	PubSub bool
	Prefix rule.Prefix

	Address tapline.Address
	Token   string
	TLS     *tls.Config
	// Mode is the permissions of a unix socket.
	Mode fs.FileMode
	// IfFree lets a watch go on without the tap, if it cannot listen.
	IfFree bool
	// Subscribers returns how many instances subscribe to the control channel. If it is nil, none is assumed to.
	Subscribers func() int
}

// Wanted reports whether the options ask for a tap.
func (o *Options) Wanted() bool { return o.PubSub || o.Address.Addr != "" }

// Locator finds the node that a line's counts belong to.
type Locator interface {
	// Identify returns the watched node that an application means by an address and a run ID, or "" if it cannot
	// tell. foreign is set if the server is certainly not one of those watched.
	Identify(addr, runID string) (node string, foreign bool)
	// PrimaryOf returns the address of the primary that has the key.
	PrimaryOf(key string) string
}

// Tap turns lines into counts for the model.
type Tap struct {
	options Options
	model   *model.Model
	locator Locator
	// db is the one database to count, or negative for all.
	db       int
	listener net.Listener
	// largeBuffers is the pool of buffers for long lines.
	largeBuffers chan []byte

	mu        sync.Mutex
	status    snapshot.Tap
	instances map[instanceID]*instance
	// pendingKeys counts the keys in every instance's pending lines.
	pendingKeys int
	// began is when the tap opened, and bucketStart is when the open bucket began.
	began, bucketStart time.Time

	invitations
}

// Open starts to listen, unless the tap is over Pub/Sub. The caller must then call Run, which closes the socket.
func Open(options Options, m *model.Model, locator Locator, db int) (t *Tap, err error) {
	t = &Tap{options: options, model: m, locator: locator, db: db, instances: map[instanceID]*instance{}, began: time.Now()}
	t.bucketStart = t.began
	t.status.Addr = "pubsub"
	if !options.PubSub {
		if err := t.listen(); err != nil {
			return nil, err
		}
	}
	m.SetTap(t.status)
	return t, nil
}

// Run serves the socket and feeds the model until ctx ends.
func (t *Tap) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	if t.listener != nil {
		running.Go(func() { t.serve(ctx) })
	}
	for {
		next := t.model.Schedule().NextTick(time.Now())
		select {
		case <-time.After(time.Until(next)):
			t.tick(next)
		case <-ctx.Done():
			return
		}
	}
}
