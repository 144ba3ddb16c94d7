// Package pubsub receives the messages of one Pub/Sub channel. Unlike go-redis's own loop, it reports a failed
// connection and does not dial again, so that the caller can choose another node.
package pubsub

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

// pingEvery is how long a connection may be idle before it is checked, and how long the server then has to answer.
const pingEvery = 1500 * time.Millisecond

// Subscription is a connection that is subscribed to one channel.
type Subscription struct {
	conn    *redis.PubSub
	channel string
	// stopWatching detaches the subscription from its context.
	stopWatching func() bool
}

// Subscribe returns once the server has confirmed the subscription, so no message published after that is missed.
// The connection is closed when ctx ends, which interrupts Receive.
func Subscribe(ctx context.Context, client *redis.Client, channel string) (*Subscription, error) {
	conn := client.Subscribe(ctx, channel)
	s := &Subscription{conn: conn, channel: channel, stopWatching: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	if _, err := conn.ReceiveTimeout(ctx, client.Options().ReadTimeout); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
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
		wait := pingEvery
		if !deadline.IsZero() {
			wait = min(wait, time.Until(deadline))
		}
		if wait <= 0 {
			return nil
		}
		received, err := s.conn.ReceiveTimeout(ctx, wait)
		timedOut := errors.Is(err, os.ErrDeadlineExceeded)
		switch {
		case timedOut && wait < pingEvery:
			return nil
		case timedOut && !awaitingPong:
			// Subscribing again is answered as PING is, and needs no permission of its own.
			err = s.conn.Subscribe(ctx, s.channel)
		}
		if err != nil {
			return err
		}
		awaitingPong = timedOut
		if message, ok := received.(*redis.Message); ok && !handle(message.Payload) {
			return nil
		}
	}
}
