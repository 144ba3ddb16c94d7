package demo

import (
	"fmt"
	"strings"
	"time"
)

// Scenario is what happens on top of the shop's ordinary traffic.
type Scenario struct {
	name string
	// extra returns the visits a second that it adds at some time after the start.
	extra func(elapsed time.Duration) float64
	visit func(*visit)
}

var scenarios = []Scenario{
	{"flash-sale", breaksOut(36_000), (*visit).viewSaleItem},
	{"calm", func(time.Duration) float64 { return 0 }, nil},
}

// breaksOut is quiet for a few seconds, then climbs to the peak and stays there.
func breaksOut(peak float64) func(time.Duration) float64 {
	const quiet, climb = 4 * time.Second, 2 * time.Second
	return func(elapsed time.Duration) float64 {
		return peak * min(max(float64(elapsed-quiet)/float64(climb), 0), 1)
	}
}

// ScenarioNames lists the scenarios, the default first.
func ScenarioNames() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

// FindScenario returns the scenario of that name.
func FindScenario(name string) (Scenario, error) {
	for _, s := range scenarios {
		if s.name == name {
			return s, nil
		}
	}
	return Scenario{}, fmt.Errorf("there is no scenario %q: choose from %s", name, strings.Join(ScenarioNames(), ", "))
}
