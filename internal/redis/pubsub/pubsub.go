// Package pubsub receives the messages of one Pub/Sub channel. Unlike go-redis's own loop, it reports a failed
// connection and does not dial again, so that the caller can choose another node.
package pubsub

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Subscription is a connection that is subscribed to one channel.
type Subscription struct {
	// PingEvery is how long the connection may be idle before it is checked, and how long the server then has to answer.
	PingEvery time.Duration

	conn    *redis.PubSub
	channel string
	// stopWatching detaches the subscription from its context.
	stopWatching func() bool
	// joining and leaving say which change of the second channel was asked for last.
	joining, leaving atomic.Bool
}

// Subscribe returns once the server has confirmed the subscription, so no message published after that is missed.
// The connection is closed when ctx ends, which interrupts Receive.
func Subscribe(ctx context.Context, client *redis.Client, channel string) (*Subscription, error) {
	conn := client.Subscribe(ctx, channel)
	s := &Subscription{PingEvery: 1500 * time.Millisecond, conn: conn, channel: channel}
	s.stopWatching = context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := conn.ReceiveTimeout(ctx, client.Options().ReadTimeout); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

var errCannotLeave = errors.New("only closing the connection can end the second subscription")

// SetSubscribed adds or removes a second channel, whose messages Receive drops. It may be called during Receive, which
// meets any failure of the connection. Receive carries on if the channel is denied, and ends if UNSUBSCRIBE is.
func (s *Subscription) SetSubscribed(ctx context.Context, channel string, subscribed bool) {
	s.joining.Store(subscribed)
	s.leaving.Store(!subscribed)
	if subscribed {
		_ = s.conn.Subscribe(ctx, channel)
	} else {
		_ = s.conn.Unsubscribe(ctx, channel)
	}
}

// Close closes the connection.
func (s *Subscription) Close() {
	s.stopWatching()
	_ = s.conn.Close()
}

// Receive passes each message to handle. It returns nil when handle returns false or the deadline passes, and an error
// when the connection fails or the server stops answering. A zero deadline means none.
func (s *Subscription) Receive(ctx context.Context, deadline time.Time, handle func(payload string) (more bool)) error {
	awaitingPong := false
	for {
		wait := s.PingEvery
		if !deadline.IsZero() {
			wait = min(wait, time.Until(deadline))
		}
		if wait <= 0 {
			return nil
		}
		received, err := s.conn.ReceiveTimeout(ctx, wait)
		timedOut := errors.Is(err, os.ErrDeadlineExceeded)
		switch {
		case timedOut && wait < s.PingEvery:
			return nil
		case timedOut && !awaitingPong:
			// Subscribing again is answered as PING is, and needs no permission of its own.
			err = s.conn.Subscribe(ctx, s.channel)
		}
		switch denied := redis.IsPermissionError(err); {
		case denied && s.leaving.Load():
			return errCannotLeave
		case denied && s.joining.Load():
		case err != nil:
			return err
		}
		awaitingPong = timedOut
		if message, ok := received.(*redis.Message); ok && message.Channel == s.channel && !handle(message.Payload) {
			return nil
		}
	}
}
