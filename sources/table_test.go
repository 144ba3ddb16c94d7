package sources

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/internal/protocol/rule"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/nodesource"
	"github.com/keyheat/keyheat/sources/tap"
)

const exampleName snapshot.Source = "example"

// exampleSource stands for a server that ranks its own keys. After each poll, it says that one key has all the node's commands.
type exampleSource struct {
	watcher *nodeWatcher
	task    *nodesource.Task
}

func (s *exampleSource) Observe(load nodesource.Load, now time.Time) {
	s.task = &nodesource.Task{Due: now, Run: func(context.Context) {
		s.task = nil
		s.watcher.model.AddRanking(s.watcher.link.Addr, model.Ranking{
			Source: exampleName, End: now, Length: clock.Tick, HasOps: true, Keys: []model.RankedKey{{Key: "only", Ops: load.OpsPerSec}},
		})
	}}
}

func (s *exampleSource) Status(time.Time) nodesource.Status   { return nodesource.Working }
func (s *exampleSource) Next(_, _ time.Time) *nodesource.Task { return s.task }
func (s *exampleSource) Try(context.Context)                  {}
func (s *exampleSource) Close()                               {}

// This is all that CONTRIBUTING.md says a new source takes: a type, and a line in the table.
func TestSourceAddedToTheTableIsWatchedAndChecked(t *testing.T) {
	original := nodeSources
	nodeSources = append(slices.Clone(nodeSources), nodeSourceEntry{exampleName, func(w *nodeWatcher) nodesource.Source {
		return &exampleSource{watcher: w}
	}})
	defer func() { nodeSources = original }()
	if !slices.Contains(ServerSources(), exampleName) {
		t.Error("--sources would not take it")
	}

	server := testserver.Start(t)
	watched, err := target.Flags{Argument: server.Addr}.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	options := Options{Sources: []snapshot.Source{exampleName}, Budget: 0.01, Tap: tap.Options{Prefix: rule.DefaultPrefix}}
	reports, err := Doctor(t.Context(), watched, options)
	if err != nil || !slices.Contains(reports[0].Checks, Check{Name: string(exampleName), Health: nodesource.Works}) || !reports[0].SeesKeys {
		t.Errorf("the doctor gives %+v, and %v", reports, err)
	}

	server.Drive(3000, testserver.Cmd("GET", "only"))
	m := model.New(model.Config{Thresholds: diagnosis.DefaultThresholds(), Start: time.Now()})
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Watch(ctx, watched, m, options, func() {}) }()
	defer func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()
	testserver.Eventually(t, "its key to be hot and probed", func() bool {
		s := m.Advance(time.Now())
		return len(s.Keys) == 1 && s.Keys[0].Source == exampleName && s.Has(snapshot.MissingKey)
	})
}
