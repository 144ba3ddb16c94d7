package model

import (
	"github.com/keyheat/keyheat/internal/base/escape"
	"github.com/keyheat/keyheat/internal/base/topk"
)

const (
	namesKept = 64
	namesTold = 5
)

// shares is who a key's traffic comes from. It counts in two generations, so
// that it forgets.
type shares struct {
	current, previous *topk.Summary[string]
	// latest is in current. A run of commands has one caller.
	latest *topk.Entry[string]
	weights
	parts []NamedShare
}

// weights is a total in each of the two generations.
type weights [2]float64

func (w *weights) total() float64 { return w[0] + w[1] }
func (w *weights) age()           { *w = weights{0, w[0]} }

func (s *shares) count(id uint64, name string, weight float64) {
	if s.weights[0] += weight; s.latest != nil && s.latest.ID == id {
		s.latest.Weight += weight
		return
	}
	if s.current == nil {
		s.current = topk.New[string](namesKept)
	}
	var fresh bool
	if s.latest, fresh = s.current.Add(id, weight); fresh {
		s.latest.Value = name
	}
}

func (s *shares) age() {
	s.previous, s.current, s.latest = s.current, nil, nil
	s.weights.age()
}

func (s *shares) summarise() {
	if s.total() == 0 {
		return
	}
	byName := map[string]float64{}
	for _, generation := range []*topk.Summary[string]{s.current, s.previous} {
		if generation != nil {
			for entry := range generation.All() {
				byName[entry.Value] += entry.Weight
			}
		}
	}
	s.parts = s.parts[:0]
	for name, weight := range byName {
		s.parts = append(s.parts, NamedShare{escape.Text(name), ratio(weight, s.total())})
	}
	sortParts(s.parts)
	s.parts = s.parts[:min(len(s.parts), namesTold)]
}
