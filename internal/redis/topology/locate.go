package topology

import (
	"slices"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/redis/slot"
)

// slotRange is some slots that one primary serves.
type slotRange struct {
	first, last int
	addr        string
}

// parseSlots reads "93" and "0-5460". It passes over "[93->-id]", which marks a migration.
func parseSlots(fields []string, addr string) (ranges []slotRange) {
	for _, field := range fields {
		from, to, isRange := strings.Cut(field, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 == nil && err2 == nil {
			ranges = append(ranges, slotRange{first, last, addr})
		}
	}
	return ranges
}

func (r *Topology) setSlots(ranges []slotRange) {
	slices.SortFunc(ranges, func(a, b slotRange) int { return a.first - b.first })
	r.slots.Store(&ranges)
}

// PrimaryOf returns the primary that serves a key, or nothing if none does.
func (r *Topology) PrimaryOf(key string) string {
	if ranges := r.slots.Load(); ranges != nil {
		own := slot.Of(key)
		at, _ := slices.BinarySearchFunc(*ranges, own, func(r slotRange, own int) int { return r.last - own })
		if at < len(*ranges) && (*ranges)[at].first <= own {
			return (*ranges)[at].addr
		}
		return ""
	} else if r.kind == Proxy {
		return r.target.Addr
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// After a failover the old primary is listed too, but has not been heard as lately.
	best := r.target.Addr
	for addr, e := range r.entries {
		if known := r.entries[best]; !e.Replica && e.aliasOf == "" && (known == nil || known.Replica || e.seen.After(known.seen)) {
			best = addr
		}
	}
	return best
}

// Primaries lists the primaries' addresses, in order.
func (r *Topology) Primaries() (addrs []string) {
	_, members := r.Members()
	for _, member := range members {
		if !member.Replica && !member.Proxy && !member.Unaddressed {
			addrs = append(addrs, member.Addr)
		}
	}
	slices.Sort(addrs)
	return addrs
}

// SlotOwners lists the primaries that serve a slot. Outside a cluster there are none.
func (r *Topology) SlotOwners() (addrs []string) {
	if ranges := r.slots.Load(); ranges != nil {
		for _, served := range *ranges {
			addrs = append(addrs, served.addr)
		}
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// Identify returns the node that has a run id, or else an address. foreign is
// set if the run id is surely none of theirs.
func (r *Topology) Identify(addr, runID string) (node string, foreign bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	foreign = runID != ""
	for known, e := range r.entries {
		// An application may not have noticed a restart yet.
		if runID != "" && e.aliasOf == "" && (e.runID == runID || e.formerRunID == runID) {
			return known, false
		}
	}
	if e := r.entries[addr]; e != nil && (runID == "" || e.runID == "") {
		return addr, false
	}
	for _, e := range r.entries {
		foreign = foreign && (e.runID != "" || e.Replica)
	}
	return "", foreign
}
