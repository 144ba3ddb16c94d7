package model

import (
	"github.com/keyheat/keyheat/internal/escape"
	"github.com/keyheat/keyheat/internal/topk"
)

const (
	namesKept = 64
	namesTold = 5
)

// shares is who a key's traffic comes from. It counts in two generations, so
// that it forgets.
type shares struct {
	current, previous *topk.Summary[string]
	weights
	parts []Part
}

// weights is a total in each of the two generations.
type weights [2]float64

func (w *weights) total() float64 { return w[0] + w[1] }
func (w *weights) age()           { *w = weights{0, w[0]} }

func (s *shares) count(id uint64, weight float64, name func() string) {
	if s.current == nil {
		s.current = topk.New[string](namesKept)
	}
	s.weights[0] += weight
	if entry, fresh := s.current.Add(id, weight); fresh {
		entry.Value = name()
	}
}

func (s *shares) age() {
	s.previous, s.current = s.current, nil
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
		s.parts = append(s.parts, Part{escape.Text(name), ratio(weight, s.total())})
	}
	sortParts(s.parts)
	s.parts = s.parts[:min(len(s.parts), namesTold)]
}
