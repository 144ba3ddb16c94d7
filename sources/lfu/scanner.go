// Package lfu scans the counters that an LFU eviction policy keeps for each key.
package lfu

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/snapshot"
)

// keysKept is how many of the highest counters a scan reports.
const keysKept = 100

// Scanner runs one scan of all nodes at a time. It is safe for concurrent use,
// and a nil one never scans.
type Scanner struct {
	mu sync.Mutex
	// number changes with each scan.
	number int
	state  snapshot.ScanState
	began  time.Time
	nodes  map[string]*progress
	best   []snapshot.LFUCounter
}

// progress is one node's part in a scan.
type progress struct {
	scanned, total int64
	done           bool
	skipped        string
}

// Start begins a scan, unless one is running.
func (s *Scanner) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != snapshot.Scanning {
		s.number++
		s.state = snapshot.Scanning
		s.began = time.Now()
		s.nodes = map[string]*progress{}
		s.best = nil
	}
}

// Cancel ends a running scan, and keeps what it has found.
func (s *Scanner) Cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == snapshot.Scanning {
		s.state = snapshot.ScanCancelled
	}
}

// running returns the number of the scan that is running, or 0 if none is.
func (s *Scanner) running() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != snapshot.Scanning {
		return 0
	}
	return s.number
}

func (s *Scanner) record(number int, addr string, p progress, found []snapshot.LFUCounter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if number != s.number || s.state != snapshot.Scanning {
		return
	}
	s.nodes[addr] = &p
	// SCAN may return a key twice.
	found = slices.DeleteFunc(found, func(c snapshot.LFUCounter) bool {
		return slices.ContainsFunc(s.best, func(known snapshot.LFUCounter) bool { return known.Key == c.Key })
	})
	best := slices.Concat(s.best, found)
	slices.SortStableFunc(best, func(a, b snapshot.LFUCounter) int { return cmp.Compare(b.Counter, a.Counter) })
	s.best = best[:min(len(best), keysKept)]
}

// Publish gives the model the state of the scan, which is done when all these nodes are.
func (s *Scanner) Publish(m *model.Model, members []model.Member) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == "" {
		return
	}
	scan, waiting := snapshot.Scan{Keys: append([]snapshot.LFUCounter{}, s.best...), Skipped: []string{}, LeftMs: snapshot.Unknown()}, false
	for _, member := range members {
		p := s.nodes[member.Addr]
		waiting = waiting || p == nil || !p.done
		if p == nil {
			continue
		}
		scan.Scanned += p.scanned
		scan.Total += p.total
		if p.skipped != "" {
			scan.Skipped = append(scan.Skipped, member.Addr+": "+p.skipped)
		} else if !p.done && p.scanned > 0 {
			left := time.Since(s.began).Seconds() * 1000 * float64(max(p.total-p.scanned, 0)) / float64(p.scanned)
			scan.LeftMs = max(scan.LeftMs.Or(0), snapshot.Number(left))
		}
	}
	if !waiting && s.state == snapshot.Scanning {
		s.state = snapshot.ScanDone
	}
	slices.Sort(scan.Skipped)
	scan.State = s.state
	m.SetScan(scan)
}
