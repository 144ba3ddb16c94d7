package snapshot

// Group is the traffic of a pattern of keys, a slot or a caller.
type Group struct {
	// Name is the pattern, the slot's number or the caller.
	Name string         `json:"name"`
	Tag  OptionalString `json:"tag,omitempty"`
	// Source tells whether every key counts, or only the busiest: see Source.SeesEveryKey.
	Source Source `json:"source"`

	Ops           Number `json:"ops_per_sec"`
	OpsLow        Number `json:"ops_per_sec_low"`
	OpsHigh       Number `json:"ops_per_sec_high"`
	WriteFraction Number `json:"write_fraction"`
	// DistinctKeys counts the keys seen in the last minute, so there are at least as many.
	DistinctKeys Number `json:"distinct_keys"`

	// Node is where the group is busiest.
	Node string `json:"node"`
	// Share is the group's part of that node's commands.
	Share Number `json:"share"`
	// Hot is set in a slot that would be hot even without its busiest key.
	Hot bool `json:"hot"`

	// Only CLUSTER SLOT-STATS gives these.
	CPU        Number `json:"cpu"`
	Bandwidth  Number `json:"bytes_per_sec"`
	StoredKeys Number `json:"stored_keys"`

	// BusiestKeyOps is the rate of a slot's busiest key.
	BusiestKeyOps Number `json:"-"`
}

// Margin is half the width of the rate's interval, as a fraction of the rate.
func (g *Group) Margin() Number { return (g.OpsHigh - g.OpsLow) / 2 / g.Ops }

// Title is the group's name and any hash tag, in about width characters.
func (g *Group) Title(width int) string {
	if g.Tag != "" {
		return g.Name + " {" + Shorten(string(g.Tag), width) + "}"
	}
	return Shorten(g.Name, width)
}
