package sources

import (
	"hash/maphash"
	"maps"
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

// maxProbeRecords bounds a node's probeHistory.
const maxProbeRecords = 512

// probeHistory remembers the keys that were probed on one node. It holds a hash in place of each name, which may be long.
type probeHistory struct {
	seed    maphash.Seed
	records map[uint64]*probeRecord
}

// probeRecord is what earlier probes found out about a key.
type probeRecord struct {
	// keyType is the type that the key had when it was last probed.
	keyType snapshot.OptionalString
	probed  time.Time
	// memory is the latest reply to MEMORY USAGE, which was sent at measured.
	memory   snapshot.Number
	measured time.Time
	// slowUntil is when MEMORY USAGE may be sent again, after it was slow.
	slowUntil time.Time
}

func newProbeHistory() probeHistory {
	return probeHistory{seed: maphash.MakeSeed(), records: map[uint64]*probeRecord{}}
}

// of returns the key's record, which is new if the key has none.
func (h probeHistory) of(key snapshot.Key) *probeRecord {
	id := maphash.String(h.seed, string(key.Raw)) + uint64(key.DB)
	record := h.records[id]
	if record == nil {
		h.makeRoom()
		record = &probeRecord{memory: snapshot.Unknown()}
		h.records[id] = record
	}
	return record
}

// makeRoom empties a full history, but for up to half of it, which is kept for the keys that were slow to measure.
func (h probeHistory) makeRoom() {
	if len(h.records) < maxProbeRecords {
		return
	}
	now := time.Now()
	maps.DeleteFunc(h.records, func(_ uint64, record *probeRecord) bool { return !record.isSlow(now) })
	maps.DeleteFunc(h.records, func(uint64, *probeRecord) bool { return len(h.records) > maxProbeRecords/2 })
}

func (r *probeRecord) isSlow(now time.Time) bool { return now.Before(r.slowUntil) }
