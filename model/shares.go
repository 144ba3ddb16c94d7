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
	// weights is the total of each.
	weights [2]float64
	parts   []Part
}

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
	if s.current != nil {
		s.previous, s.current, s.weights = s.current, nil, [2]float64{0, s.weights[0]}
	}
}

func (s *shares) summarise() {
	if s.current == nil {
		return
	}
	weights := map[string]float64{}
	for _, generation := range []*topk.Summary[string]{s.current, s.previous} {
		if generation != nil {
			for entry := range generation.All() {
				weights[entry.Value] += entry.Weight
			}
		}
	}
	s.parts = s.parts[:0]
	for name, weight := range weights {
		s.parts = append(s.parts, Part{escape.Text(name), ratio(weight, s.weights[0]+s.weights[1])})
	}
	sortParts(s.parts)
	s.parts = s.parts[:min(len(s.parts), namesTold)]
}
