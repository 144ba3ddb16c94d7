package model

import (
	"fmt"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
)

// ScanState is how far a scan has come.
type ScanState string

const (
	Scanning      ScanState = "running"
	ScanDone      ScanState = "done"
	ScanCancelled ScanState = "cancelled"
)

// Scan is a walk over every key's LFU counter. The counters are logarithmic and
// take hours to fall, so they are history, and never a rate.
type Scan struct {
	State   ScanState `json:"state"`
	Scanned int64     `json:"scanned_keys"`
	Total   int64     `json:"total_keys"`
	LeftMs  Number    `json:"left_ms"`
	// Keys has the highest counters first.
	Keys []LFUCounter `json:"keys"`
	// Skipped says which nodes were not scanned, and why.
	Skipped []string `json:"skipped"`
}

// LFUCounter is a key's LFU counter, from 0 to 255.
type LFUCounter struct {
	Key
	Counter int `json:"lfu_counter"`
}

// NewLFUCounter names a key's counter.
func NewLFUCounter(name string, db int, addr string, counter int) LFUCounter {
	return LFUCounter{newKey(name[:min(len(name), MaxKeyBytes)], db, addr), counter}
}

// SetScan says how the scan is doing.
func (m *Model) SetScan(scan Scan) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scan = &scan
}

// Text is the scan's progress as a sentence.
func (s *Scan) Text() string {
	keys := fmt.Sprintf("%s of %s keys", units.Count(float64(s.Scanned)), units.Count(float64(max(s.Total, s.Scanned))))
	switch {
	case s.State == ScanDone:
		return "The scan read " + units.Count(float64(s.Scanned)) + " keys."
	case s.State == ScanCancelled:
		return "The scan was cancelled after " + keys + "."
	case s.LeftMs.Known():
		return "The scan has read " + keys + ", and has about " + units.Millis(s.LeftMs) + " to go."
	}
	return "The scan has read " + keys + "."
}

// Eviction is what a node holds, and what it drops when it is full.
type Eviction struct {
	Memory       Number         `json:"memory_bytes"`
	MaxMemory    Number         `json:"max_memory_bytes"`
	Keys         Number         `json:"stored_keys"`
	ExpiringKeys Number         `json:"expiring_keys"`
	Policy       OptionalString `json:"eviction_policy"`
}

// HasLFU reports whether the node keeps the counters.
func (e *Eviction) HasLFU() bool { return strings.HasSuffix(string(e.Policy), "lfu") }

// ScanWarning says why this is a bad time for a scan, if it is.
func (s *Snapshot) ScanWarning() string {
	for i := range s.Nodes {
		if n := &s.Nodes[i]; n.HasLFU() && (n.strained() || n.CPU >= 0.5) {
			return fmt.Sprintf("This is peak load: %s is at %s ops/s and %s CPU. A scan takes most of keyheat's budget from the samples, and belongs off-peak.",
				n.Label, units.Count(n.Ops), units.Percent(n.CPU))
		}
	}
	return ""
}

// LFUSwitch is how the user could turn the counters on, which keyheat never does.
func (e *Eviction) LFUSwitch() (command, cost string) {
	// The nearest policy keeps the set of keys that may be evicted as small as it can.
	policy, keys := "volatile-lfu", fmt.Sprintf("the keys with a TTL (%s of its %s)", units.Count(e.ExpiringKeys), units.Count(e.Keys))
	if strings.HasPrefix(string(e.Policy), "allkeys") {
		policy, keys = "allkeys-lfu", "any of its "+units.Count(e.Keys)+" keys"
	}
	switch {
	case e.MaxMemory == 0:
		cost = "Nothing is evicted while it has no maxmemory. With one, it could evict " + keys + "."
	case e.Policy != "noeviction":
		cost = "It could evict " + keys + ", as now, but old keys start at 0, so busy ones may go first for a while."
	case e.Memory >= e.MaxMemory:
		cost = "It is over its maxmemory, so it would at once evict from " + keys + "."
	default:
		cost = fmt.Sprintf("It evicts nothing now. At its maxmemory (%s used of %s) it would then evict %s.", units.Bytes(e.Memory), units.Bytes(e.MaxMemory), keys)
	}
	return "CONFIG SET maxmemory-policy " + policy, cost
}

// LFUAdvice is LFUSwitch for this node.
func (n *Node) LFUAdvice() Advice {
	command, cost := n.LFUSwitch()
	return Advice{Text: fmt.Sprintf("Switch %s from %s to an LFU policy, and scan its counters later.", n.Label, n.Policy), Cost: cost, Commands: []string{n.command(command)}}
}
