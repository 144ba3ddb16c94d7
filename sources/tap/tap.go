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
}

// Wanted reports whether the options ask for a tap.
func (o *Options) Wanted() bool { return o.PubSub || o.Address.Addr != "" }

// Locator says where counts belong.
type Locator interface {
	// Identify returns the node that an application means, or nothing if it cannot
	// tell. foreign is set if that is surely none of those watched.
	Identify(addr, runID string) (node string, foreign bool)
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
	large    chan []byte

	mu      sync.Mutex
	status  snapshot.Tap
	senders map[senderID]*sender
	// pendingKeys counts the keys in every sender's pending lines.
	pendingKeys   int
	began, sealed time.Time

	invitations
}

// Open listens, if there is a socket to listen on. Run must follow, and closes it.
func Open(options Options, m *model.Model, locator Locator, db int) (t *Tap, err error) {
	t = &Tap{options: options, model: m, locator: locator, db: db, senders: map[senderID]*sender{}, began: time.Now()}
	t.sealed, t.status.Addr = t.began, "pubsub"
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
		next := t.model.NextTick(time.Now())
		select {
		case <-time.After(time.Until(next)):
			t.tick(next)
		case <-ctx.Done():
			return
		}
	}
}
