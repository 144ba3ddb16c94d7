package bench

import (
	"flag"
	"os/exec"
	"slices"
	"testing"

	"github.com/keyheat/keyheat/internal/testkit/testtool"
	"github.com/keyheat/keyheat/model/snapshot"
)

var baselinePath = flag.String("baseline", "", "path of another keyheat binary, to measure in turn with this one")

// build is one keyheat binary, and the values that were measured of it.
type build struct {
	// path is empty for the binary that is built from this checkout.
	path   string
	values map[string][]float64
}

func (k *build) String() string { return "keyheat" + k.unitSuffix() }

// unitSuffix tells the baseline's figures from the current ones.
func (k *build) unitSuffix() string {
	if k.path != "" {
		return "-baseline"
	}
	return ""
}

// command prepares a run of the binary.
func (k *build) command(b *testing.B, args ...string) *exec.Cmd {
	cmd := testtool.Command(b, args...)
	if k.path != "" {
		cmd.Path = k.path
	}
	return cmd
}

// report runs keyheat report --json, and returns its exit status too.
func (k *build) report(b *testing.B, args ...string) (*snapshot.Snapshot, int) {
	return testtool.ReportOf(b, k.command(b, append([]string{"report", "--json"}, args...)...))
}

// follow starts keyheat report --follow --json.
func (k *build) follow(b *testing.B, args ...string) *testtool.Process {
	return testtool.Start(b, k.command(b, append([]string{"report", "--follow", "--json"}, args...)...))
}

// record adds one run's value of a measurement.
func (k *build) record(name string, value float64) { k.values[name] = append(k.values[name], value) }

// recordWhether records 1 for true and 0 for false.
func (k *build) recordWhether(name string, holds bool) {
	value := 0.0
	if holds {
		value = 1
	}
	k.record(name, value)
}

// comparison holds this checkout's build, and the baseline if -baseline names one.
type comparison struct{ current, baseline *build }

func newComparison() comparison {
	c := comparison{current: &build{values: map[string][]float64{}}}
	if *baselinePath != "" {
		c.baseline = &build{path: *baselinePath, values: map[string][]float64{}}
	}
	return c
}

func (c comparison) all() []*build {
	if c.baseline == nil {
		return []*build{c.current}
	}
	return []*build{c.current, c.baseline}
}

// compareBuilds calls measure for each build in each run. The builds take turns
// to go first, so that a drift in the machine's speed favours neither.
func compareBuilds(runs int, measure func(keyheat *build)) comparison {
	c := newComparison()
	order := c.all()
	for range runs {
		for _, keyheat := range order {
			measure(keyheat)
		}
		slices.Reverse(order)
	}
	return c
}

// reportEach reports, for each build, a summary of the values that were recorded under a name, if there are any.
func (c comparison) reportEach(b *testing.B, name string, summarize func([]float64) float64, unit string) {
	for _, k := range c.all() {
		if values := k.values[name]; len(values) > 0 {
			report(b, summarize(values), unit+k.unitSuffix())
		}
	}
}

// report is like reportEach, but adds the ratio of the current figure to the baseline's.
func (c comparison) report(b *testing.B, name string, summarize func([]float64) float64, unit string) {
	c.reportEach(b, name, summarize, unit)
	if c.baseline != nil {
		report(b, summarize(c.current.values[name])/summarize(c.baseline.values[name]), unit+"-ratio")
	}
}
