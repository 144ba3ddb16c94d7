package testtool

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/keyheat/keyheat/model"
)

// Demo is a headless demo.
type Demo struct {
	*Process
	Addr  string
	stdin io.Writer
}

// StartDemo returns when it serves a calm day.
func StartDemo(t testing.TB, environment ...string) *Demo {
	t.Helper()
	cmd := Command(t, "demo", "--headless", "--scenario", "calm")
	cmd.Env = append(cmd.Env, environment...)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p := Start(t, cmd)
	return &Demo{p, p.Line(), stdin}
}

// Play switches the scenario.
func (d *Demo) Play(scenario string) {
	d.t.Helper()
	if _, err := fmt.Fprintln(d.stdin, scenario); err != nil {
		d.t.Fatal(err)
	}
}

// Scenario is one of the demo's, the finding that it must yield, and those that are true of it too.
type Scenario struct {
	Name    string
	Finding model.Kind
	Also    []model.Kind
}

// Scenarios lists all but the calm.
func Scenarios() []Scenario {
	skew := []model.Kind{model.SkewedNode}
	return []Scenario{
		{"flash-sale", model.ReadHot, skew}, {"hot-counter", model.WriteHot, skew}, {"big-and-hot", model.BigAndHot, skew},
		{"missing-key", model.MissingKey, skew}, {"crowded-tag", model.HotSlot, skew},
		{"expiry-stampede", model.ExpiringSoon, []model.Kind{model.ReadHot, model.SkewedNode}},
		{"retry-storm", model.RetryStorm, nil}, {"rate-limiter", model.WriteHot, skew}, {"stock", model.WriteHot, skew},
	}
}

// Wrong returns the snapshot's findings that are not true of the scenario.
func (sc Scenario) Wrong(s *model.Snapshot) []model.Finding {
	return slices.DeleteFunc(slices.Clone(s.Findings), func(f model.Finding) bool { return f.Kind == sc.Finding || slices.Contains(sc.Also, f.Kind) })
}
