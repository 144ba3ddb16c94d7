// Package testload sends the workloads of package workload to real servers, over
// plain sockets or through other languages' client libraries.
package testload

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/redis/resp"
	"github.com/keyheat/keyheat/internal/testkit/workload"
)

// Traffic is a workload that is being sent. It runs until Stop or the end of the test.
type Traffic struct {
	cancel  context.CancelFunc
	sending sync.WaitGroup
	// clockStarted is closed by StartClock.
	clockStarted chan struct{}
}

// Start sends a workload over plain sockets, and records what it sends. The server must have the values from Store.
// Streams with a From of 0 begin at once, so that keyheat meets them when it starts. The others wait for StartClock.
func Start(t testing.TB, addr string, w workload.Workload) (*Traffic, *Truth) {
	t.Helper()
	truth := newTruth(w)
	return start(t, w, func(s workload.Stream) func(context.Context) { return senderOf(s, truth).Connect(t, addr) }), truth
}

// start connects all streams before any of them sends, so that a change in the traffic brings no new connections.
func start(t testing.TB, w workload.Workload, connect func(workload.Stream) (send func(context.Context))) *Traffic {
	var senders []func(context.Context)
	for _, s := range w.Streams {
		senders = append(senders, connect(s))
	}
	ctx, cancel := context.WithCancel(t.Context())
	traffic := &Traffic{cancel: cancel, clockStarted: make(chan struct{})}
	t.Cleanup(traffic.Stop)
	for i, s := range w.Streams {
		streamCtx, endStream := context.WithCancel(ctx)
		traffic.sending.Go(func() {
			defer endStream()
			if s.From > 0 {
				traffic.waitUntil(streamCtx, s.From)
			}
			senders[i](streamCtx)
		})
		if s.Until > 0 {
			traffic.sending.Go(func() {
				traffic.waitUntil(streamCtx, s.Until)
				endStream()
			})
		}
	}
	return traffic
}

// waitUntil returns at that time after StartClock, or when ctx ends.
func (t *Traffic) waitUntil(ctx context.Context, at time.Duration) {
	select {
	case <-t.clockStarted:
	case <-ctx.Done():
	}
	select {
	case <-time.After(at):
	case <-ctx.Done():
	}
}

// StartClock marks the moment from which the streams' From and Until count, and returns it. Call it once, as keyheat starts.
func (t *Traffic) StartClock() time.Time {
	close(t.clockStarted)
	return time.Now()
}

// Stop ends the traffic, and returns when its last command has been answered.
func (t *Traffic) Stop() {
	t.cancel()
	t.sending.Wait()
}

// Changes reports whether the workload's traffic changes at workload.ChangeAt.
func Changes(w workload.Workload) bool {
	return slices.ContainsFunc(w.Streams, func(s workload.Stream) bool { return s.From == workload.ChangeAt })
}

// connections is how many connections send a stream. Each waits for its replies,
// so a server that cannot keep up has this many pipelines waiting, and no more.
func connections(s workload.Stream) int {
	switch {
	case s.Every > 0:
		return 1
	case s.Pipeline > 1:
		return 8
	}
	return 50
}

func newDrawer(keys workload.Keys) func() int {
	return keys.Drawer(rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
}

func senderOf(s workload.Stream, truth *Truth) Sender {
	names := make([]string, s.Keys.Count)
	for key := range names {
		names[key] = s.Keys.NameOf(key)
	}
	// As on keyheat's screen, a script counts as the commands that it runs.
	commandsEach := 1
	if s.Command == "EVAL" {
		commandsEach = s.Members
	}
	var (
		pipeline = max(s.Pipeline, 1)
		longest  = strings.Repeat("v", s.MaxBytes)
		form     = template(s)

		mu   sync.Mutex // guards draw and args
		draw = newDrawer(s.Keys)
		args = slices.Clone(form)
	)
	appendPipeline := func(out []byte) []byte {
		mu.Lock()
		defer mu.Unlock()
		var leading [leadingKeys]int
		for range pipeline {
			key := 0
			for i, arg := range form {
				switch arg {
				case anyKey:
					key = draw()
					args[i] = names[key]
					if key < leadingKeys {
						leading[key] += commandsEach
					}
				case anyValue:
					args[i] = longest[:s.ValueBytes(key)]
				}
			}
			out = resp.AppendCommand(out, args...)
		}
		for key, count := range leading {
			if count > 0 {
				truth.add(names[key], count)
			}
		}
		if s.AlsoKey != "" {
			truth.add(s.AlsoKey, pipeline)
		}
		return out
	}
	return Sender{Connections: connections(s), Pipeline: pipeline, Rate: s.Rate, Every: s.Every, AppendPipeline: appendPipeline}
}
