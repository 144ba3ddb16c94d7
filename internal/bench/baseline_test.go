package bench

import (
	"flag"
	"os/exec"
	"slices"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
)

var baselinePath = flag.String("baseline", "", "path of another keyheat binary, to measure in turn with this one")

// build is one keyheat binary, and the values that were measured of it.
type build struct {
	// path is empty for the binary that is built from this checkout.
	path   string
	values map[string][]float64
}

// command prepares a run of the binary.
func (k *build) command(b *testing.B, args ...string) *exec.Cmd {
	cmd := testtool.Command(b, args...)
	if k.path != "" {
		cmd.Path = k.path
	}
	return cmd
}

// record adds one run's value of a measurement.
func (k *build) record(name string, value float64) { k.values[name] = append(k.values[name], value) }

// comparison holds this checkout's build, and the baseline if -baseline names one.
type comparison struct{ current, baseline *build }

// compareBuilds calls measure for each build in each run. The builds take turns
// to go first, so that a drift in the machine's speed favours neither.
func compareBuilds(runs int, measure func(keyheat *build)) comparison {
	c := comparison{current: &build{values: map[string][]float64{}}}
	order := []*build{c.current}
	if *baselinePath != "" {
		c.baseline = &build{path: *baselinePath, values: map[string][]float64{}}
		order = append(order, c.baseline)
	}
	for range runs {
		for _, keyheat := range order {
			measure(keyheat)
		}
		slices.Reverse(order)
	}
	return c
}

// report reports a summary of the values that were recorded under a name. With a baseline,
// it adds the baseline's figure, and the ratio of the current figure to it.
func (c comparison) report(b *testing.B, name string, summarize func([]float64) float64, unit string) {
	current := summarize(c.current.values[name])
	report(b, current, unit)
	if c.baseline != nil {
		baseline := summarize(c.baseline.values[name])
		report(b, baseline, unit+"-baseline")
		report(b, current/baseline, unit+"-ratio")
	}
}
