// Package nodesource is the contract of a source that sees a node's keys by asking that node.
package nodesource

import (
	"context"
	"time"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Source is one such source on one node. Only that node's goroutine calls it,
// so it never works at the same time as a poll, a probe or another source.
type Source interface {
	// Observe takes each poll of the node.
	Observe(load Load, now time.Time)
	// Status says how the source is doing, as of its latest attempt.
	Status(now time.Time) Status
	// Next returns what the source wants to do next, or nil if nothing, as things stand.
	// It is asked again after each task. The next poll is due at nextPoll.
	Next(now, nextPoll time.Time) *Task
	// Try uses the source once, for the doctor.
	Try(ctx context.Context)
	// Close drops any connection of the source's own. It may be used again afterwards.
	Close()
}

// Load is a node's traffic, as its latest poll shows it.
type Load struct {
	Server  *info.Info
	Latency time.Duration
	// CommandsPerSec counts every command that the node runs, and OpsPerSec only those of its clients.
	CommandsPerSec, OpsPerSec   float64
	InputPerSec, InputSincePoll float64
	// Priority, from 0 to 1, is how much of its budget the node deserves.
	Priority float64
	// Covered is set if a preferred source already shows the node's keys.
	Covered bool
	// Focus is what the model wants looked at.
	Focus model.Focus
}

// Task is some work of a source's.
type Task struct {
	Due time.Time
	// Run is nil in a task that only asks for an early poll.
	Run func(ctx context.Context)
	// EarlyPoll, if set, is a key that seems to have just become hot. The task then probes that key and
	// polls the node ahead of the next tick, so that the model can say so at once.
	EarlyPoll *snapshot.Key
	// Cleanup is set if the task ends what another began. It runs even if the next poll is due, or keyheat is exiting.
	Cleanup bool
	// Quiet is how long before a cleanup no other task may begin, so that none holds it up.
	Quiet time.Duration
}

// Health is whether something works. These words are in the doctor's JSON.
type Health string

const (
	Works Health = "ok"
	// Denied needs a permission.
	Denied Health = "denied"
	// Off needs a setting or a flag.
	Off Health = "off"
	// Absent needs another version of the server.
	Absent Health = "absent"
	Failed Health = "failed"
)

// Status is how a source is doing on a node.
type Status struct {
	Health Health
	// Problem explains a health other than Works.
	Problem string
	// Partial is set if the source shows some keys in spite of the problem.
	Partial bool
	// Held is set if the source could work, but would cost the node more than the budget allows.
	Held bool
	// ACL is a permission that the source has had no chance to try, and that it may also lack.
	ACL string
}

// Working is the status of a source with no problem.
var Working = Status{Health: Works}
