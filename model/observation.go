package model

import (
	"math"
	"time"
)

// Source names a way of seeing traffic.
type Source string

const (
	// Sample is short bursts of MONITOR.
	Sample Source = "sample"
	// Hotkeys is the server's own list of its heaviest keys.
	Hotkeys Source = "hotkeys"
	// LFU is the eviction policy's counters, which are history and give no rate.
	LFU Source = "lfu"
	// TapSource is applications' own counts.
	TapSource Source = "tap"
	// Capture is packets, from an interface or a file, and Log is lines of text.
	Capture Source = "capture"
	Log     Source = "log"
	// SlotStats is a cluster node's counters for each slot.
	SlotStats Source = "slot-stats"
)

// IsExact reports whether the source counts commands, and does not estimate them.
func (s Source) IsExact() bool { return s == TapSource || s == Capture || s == Log }

// SeesEveryKey is false for a source that knows only of the leading ones.
func (s Source) SeesEveryKey() bool { return s == Sample || s == Capture || s == Log }

// Role is a node's part in replication.
type Role = OptionalString

const (
	Primary Role = "primary"
	Replica Role = "replica"
	// Proxy is a topology too.
	Proxy Role = "proxy"
)

// State is how a node answers.
type State string

const (
	Up          State = "up"
	Slow        State = "slow"
	Connecting  State = "connecting"
	Stalled     State = "stalled"
	Busy        State = "busy"
	Loading     State = "loading"
	Full        State = "full"
	Rejected    State = "rejected"
	Down        State = "down"
	Unreachable State = "unreachable"
)

// Member is a node as the topology lists it.
type Member struct {
	Addr string
	Role Role
	// ID and Slots are a cluster node's name, and how many slots it serves.
	ID    string
	Slots int
}

// Poll is one poll of a node's statistics. It closes a slice of time: the
// batches since the reading before are a sample of its Usage.
type Poll struct {
	Time time.Time
	// Interval is when the next reading is due.
	Interval time.Duration
	// Usage is zero when there is no earlier reading to subtract.
	Usage Usage
	// Commands and Errors break the usage down.
	Commands, Errors []CallCount

	// Indirect is set if it is not from the node's INFO, and so lacks its clients and its memory.
	Indirect bool

	Role          Role
	Server        string
	SlotMigration SlotMigration
	Latency       time.Duration

	Clients, MaxClients, BlockedClients int64
	Eviction

	// ReplicationID and Offset place the node in its replication stream.
	ReplicationID string
	Offset        int64
	LinkUp        bool
	Replicas      int

	// Sources lists the sources at work. Blind says why there is none.
	Sources []Source
	Blind   string
	// Throttled is set while sampling pauses to repay an overrun.
	Throttled bool
	// Probes is set if the facts of a new key will follow within a tick.
	Probes bool
	// LowPriority is set in a large cluster, unless the node stands out.
	LowPriority  bool
	Degradations []Degradation
}

// Usage is what a node did in some span of time, keyheat's own traffic aside.
type Usage struct {
	Seconds       float64
	Ops           float64 // clients' commands
	Replicated    float64 // writes from the node's primary
	Rejected      float64 // commands that it refused to run
	CPU           float64 // seconds of the main thread; NaN if unknown
	NetIn, NetOut float64
	Hits, Misses  float64
	Cost          float64 // seconds of CPU that keyheat caused

	// These are NaN if the node does not give its commandstats.
	Partial    float64 // commands that may use a string without moving all of it
	CommandCPU float64 // seconds inside commands

	Errors                      float64 // replies
	NewClients, RejectedClients float64
	NetReplication              float64 // among NetIn and NetOut

	// A capture has scaled Counted up to Ops, and reckons that it missed Lost more.
	Counted, Lost float64
}

// IndirectUsage has nothing for what only a node's own INFO gives.
func IndirectUsage() Usage {
	u := math.NaN()
	return Usage{CPU: u, Partial: u, CommandCPU: u, Errors: u, NewClients: u, RejectedClients: u}
}

// CallCount is how often a command ran, or an error was answered.
type CallCount struct {
	Name           string
	Count, Seconds float64
	// On is the type of key that a client's command is for, AnyType, or empty if it has no key.
	On    string
	Write bool
}

// AnyType is for a command such as EXPIRE.
const AnyType = "any"

func (u *Usage) add(other Usage, part float64) {
	u.Seconds += part * other.Seconds
	u.Ops += part * other.Ops
	u.Replicated += part * other.Replicated
	u.Rejected += part * other.Rejected
	u.CPU += part * other.CPU
	u.NetIn += part * other.NetIn
	u.NetOut += part * other.NetOut
	u.Hits += part * other.Hits
	u.Misses += part * other.Misses
	u.Cost += part * other.Cost
	u.Partial += part * other.Partial
	u.CommandCPU += part * other.CommandCPU
	u.Errors += part * other.Errors
	u.NewClients += part * other.NewClients
	u.RejectedClients += part * other.RejectedClients
	u.NetReplication += part * other.NetReplication
	u.Counted += part * other.Counted
	u.Lost += part * other.Lost
}

// Degradation is something that keyheat cannot do on a node, and how to mend that.
type Degradation struct {
	Effect string `json:"lost"`
	Fix    string `json:"mend"`
}

// Batch is a run of consecutive commands on one node. The model keeps none of
// its slices, so a source may reuse them.
type Batch struct {
	// Weight is how many commands each of these stands for.
	Weight float64
	// Ops counts the commands, those without a key too.
	Ops      int
	Accesses []Access
}

// Access is one command's use of one key.
type Access struct {
	Key     []byte
	DB      int
	Command string
	// Client is the connection, and Caller who it belongs to.
	Client, Caller []byte
	// Script is the SHA1 or the function's name, if the command ran in one.
	Script string
	// Run numbers the batch's stretches of commands from one connection.
	Run int
	// RequestBytes is the key's part of the request.
	RequestBytes int
	Write        bool
	InScript     bool
	// Typed is set if the script is that of the library's Counter or Stock.
	Typed bool
	// Pipelined is set if it came together with the command before, on the same connection.
	Pipelined bool
	// WholeValue is set when the reply is as large as the key.
	WholeValue bool
	Reply      Reply
}

// Reply is what became of a command. It is zero where that is not known.
type Reply struct {
	// Bytes is the key's part of it.
	Bytes          int
	Latency        time.Duration
	Missed, Failed Tristate
}

// Tristate is to a question that a source may not be able to settle.
type Tristate int8

const (
	No Tristate = iota + 1
	Yes
)

// TristateOf is Yes or No.
func TristateOf(yes bool) Tristate {
	if yes {
		return Yes
	}
	return No
}

// TapCounts is one sender's exact counts on one node.
type TapCounts struct {
	// Instance names one of the app's instances.
	App, Instance string
	// Ops counts all its commands, those on keys that are not listed too.
	Ops  float64
	Keys []TapKeyCount
}

// TapKeyCount is a sender's traffic on one key.
type TapKeyCount struct {
	Key     string
	DB      int
	Command string
	// Reads and Writes reached the server. Scripts and Misses are among them.
	Reads, Writes, Scripts, Misses, Bytes float64
	// Local and Shed are reads that did not.
	Local, Shed float64
}

// KeyInfo is what a probe learnt about a key.
type KeyInfo struct {
	Time   time.Time
	Type   OptionalString // "none" if the key does not exist
	Memory Number
	Length Number // bytes of a string, members of anything else
	TTL    Number // milliseconds, or NoExpiry
	LFU    Number
}

// UnknownKeyInfo is a probe that has learnt nothing yet.
func UnknownKeyInfo(at time.Time) KeyInfo {
	u := Unknown()
	return KeyInfo{Time: at, Memory: u, Length: u, TTL: u, LFU: u}
}

// NoExpiry is the TTL of a key that has none.
const NoExpiry Number = -1
