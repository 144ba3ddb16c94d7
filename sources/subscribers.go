package sources

import "sync"

// subscriberCounts holds how many application instances subscribe to rules on each
// node that answers. The zero value is ready, and safe for concurrent use.
type subscriberCounts struct {
	mu     sync.Mutex
	byNode map[string]int
}

func (s *subscriberCounts) set(addr string, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byNode == nil {
		s.byNode = map[string]int{}
	}
	s.byNode[addr] = count
}

func (s *subscriberCounts) forget(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byNode, addr)
}

// total is not known until some node has given its count.
func (s *subscriberCounts) total() (total int, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, count := range s.byNode {
		total += count
	}
	return total, len(s.byNode) > 0
}
