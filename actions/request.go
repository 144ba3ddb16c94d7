package actions

import (
	"context"
	"math"
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

// Action is something that keyheat can do to a server.
type Action string

const (
	Cache        Action = "cache"
	Copies       Action = "copies"
	TTL          Action = "ttl"
	ReplicaReads Action = "replica-reads"
	Limit        Action = "limit"
	Merge        Action = "merge"
	Split        Action = "split"

	Warm     Action = "warm"
	Withdraw Action = "withdraw"
	Undo     Action = "undo"
	Finish   Action = "finish"
)

// Request is what the user asks for.
type Request struct {
	Action Action
	Key    string
	DB     int
	Settings

	// ID names the change to undo, finish or withdraw. Without one, Undo and
	// Finish take the newest, and Withdraw the rule that the remedy Of put on Key.
	ID string
	Of Action
	// Event is what Warm prepares for.
	Event Event
}

// Remedy is an action on one key.
type Remedy struct {
	Action   Action
	Help     string
	Settings []*Setting
	defaults Settings
	plan     func(*draft, context.Context, *subject) error
}

const defaultLease = 15 * time.Minute

// Remedies lists what keyheat act takes.
func Remedies() []Remedy {
	return []Remedy{
		{Cache, "Have applications serve a key's reads from their own memory", []*Setting{staleSetting, forSetting},
			Settings{Stale: 2 * time.Second, For: defaultLease}, (*draft).planCache},
		{Copies, "Spread a key's reads over copies on other nodes", []*Setting{countSetting, staleSetting, forSetting, nameSetting, firstSetting},
			Settings{Stale: 5 * time.Second, For: defaultLease, First: 1}, (*draft).planCopies},
		{TTL, "Extend, shorten, set or remove a key's expiry", []*Setting{ttlSetting, jitterSetting},
			Settings{}, (*draft).planTTL},
		{ReplicaReads, "Have applications read a key from its node's replicas", []*Setting{staleSetting, forSetting},
			Settings{Stale: 2 * time.Second, For: defaultLease}, (*draft).planReplicaReads},
		{Limit, "Have applications shed a key's reads above a rate", []*Setting{rateSetting, forSetting},
			Settings{For: defaultLease}, (*draft).planLimit},
		{Merge, "Have applications send a key's concurrent increments as one", []*Setting{windowSetting, forSetting},
			Settings{Window: 2 * time.Millisecond, For: defaultLease}, (*draft).planMerge},
		{Split, "Spread a counter, a stock figure, a set or a hash over several keys", []*Setting{partsSetting}, Settings{Count: 8}, (*draft).planSplit},
	}
}

// Remedy returns the zero one for an action that is not on one key.
func (a Action) Remedy() Remedy {
	for _, remedy := range Remedies() {
		if remedy.Action == a {
			return remedy
		}
	}
	return Remedy{}
}

// Request has the defaults.
func (r Remedy) Request() Request { return Request{Action: r.Action, Settings: r.defaults} }

// Suggest is a request on a row's key, with a guess for each setting that has no default.
func Suggest(action Action, row *snapshot.Row) Request {
	r := action.Remedy().Request()
	r.Key, r.DB = string(row.Original().Raw), row.DB
	switch action {
	case TTL:
		left := time.Duration(max(row.TTLMs.Or(0), 0)) * time.Millisecond
		r.TTL = left.Truncate(time.Hour) + 2*time.Hour
	case Limit:
		half := max(float64(row.Reads.Or(0))/2, 100)
		step := math.Pow(10, math.Floor(math.Log10(half)))
		r.Rate = math.Floor(half/step) * step
	}
	return r
}
