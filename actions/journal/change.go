package journal

import (
	"time"

	"github.com/keyheat/keyheat/internal/protocol/rule"
)

// Header says who changed what, when and where.
type Header struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Who     string    `json:"who"`
	Server  Server    `json:"server"`
	DB      int       `json:"db"`
	Action  string    `json:"action"`
	Summary string    `json:"summary"`
	// Undoes is the id of the change that this one takes back.
	Undoes string `json:"undoes,omitempty"`
	// Expires is when nothing is left of the change. It is zero for one that lasts.
	Expires time.Time `json:"lapses,omitzero"`
}

// Server is an address, and ids of which some outlive a failover.
type Server struct {
	Addr string   `json:"addr"`
	IDs  []string `json:"ids"`
	// Offset is how far its replication had come, if it is not a cluster.
	Offset int64 `json:"offset,omitempty"`
}

// Change is all that it takes to carry an action out, or to take it back.
type Change struct {
	Header
	Expiries  []Expiry   `json:"expiries,omitempty"`
	Revisions []Revision `json:"revisions,omitempty"`
	Split     *Split     `json:"split,omitempty"`
}

// Number is the type of a split counter or stock figure. The others are "set" and "hash".
const Number = "number"

// Split is parts of a key to end, and then parts to make. A number's are folded back, and a collection's deleted.
type Split struct {
	Key    []byte   `json:"key_base64"`
	Type   string   `json:"type"`
	Former [][]byte `json:"former_base64,omitempty"`
	Parts  [][]byte `json:"parts_base64,omitempty"`
	// IgnoreLostParts is set if the user has accepted that a former part is missing.
	IgnoreLostParts bool `json:"forgives_lost,omitempty"`
}

// NoExpiry is the expiry of a key that has none.
const NoExpiry = -1

// Expiry is a key's expiry before and after, in Unix milliseconds on its server's clock.
type Expiry struct {
	Key    []byte `json:"key_base64"`
	FromMs int64  `json:"from_ms"`
	ToMs   int64  `json:"to_ms"`
}

// Revision is a rule to publish.
type Revision struct {
	Rule rule.Rule `json:"rule"`
	// After is the newest revision that the plan knew of. A later one is another operator's.
	After int64 `json:"after,omitempty"`
	// Replaces is the rule that stood before.
	Replaces *rule.Rule `json:"replaces,omitempty"`
}

// State is how a change has ended.
type State string

const (
	Done State = "done"
	// Failed has changed nothing.
	Failed State = "failed"
	// Interrupted may have been carried out in part, in full or not at all.
	Interrupted State = "interrupted"
	Running     State = "running"
	Undone      State = "undone"
)

// Outcome ends an attempt at a change.
type Outcome struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	State State     `json:"state"`
	Error string    `json:"error,omitempty"`
	// Expiries has those that were set, with the very expiry that each replaced.
	Expiries []Expiry `json:"expiries,omitempty"`
}

// Entry is a change as the whole journal shows it.
type Entry struct {
	Header
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
}

// Undoable reports whether anything may be left of the change.
func (e *Entry) Undoable(now time.Time) bool {
	return (e.State == Done || e.State == Interrupted) && e.Undoes == "" && !e.lapsed(now)
}

// Unfinished reports whether the change waits to be finished or rolled back.
func (e *Entry) Unfinished(now time.Time) bool { return e.State == Interrupted && !e.lapsed(now) }

func (e *Entry) lapsed(now time.Time) bool { return !e.Expires.IsZero() && now.After(e.Expires) }
