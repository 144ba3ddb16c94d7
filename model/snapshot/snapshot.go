// Package snapshot is what keyheat knows about one window of time, as plain data.
package snapshot

import "github.com/keyheat/keyheat/model"

type (
	Number            = model.Number
	OptionalString    = model.OptionalString
	RawName           = model.RawName
	Key               = model.Key
	Row               = model.Row
	Derived           = model.Derived
	Node              = model.Node
	Replication       = model.Replication
	Skew              = model.Skew
	NamedShare        = model.NamedShare
	Snapshot          = model.Snapshot
	Tap               = model.Tap
	Instance          = model.Instance
	SharedDegradation = model.SharedDegradation
	Degradation       = model.Degradation
	Group             = model.Group
	Finding           = model.Finding
	Advice            = model.Advice
	Kind              = model.Kind
	Severity          = model.Severity
	Event             = model.Event
	EventState        = model.EventState
	Rate              = model.Rate
	LogKind           = model.LogKind
	LogSummary        = model.LogSummary
	LoggedKey         = model.LoggedKey
	ActiveRule        = model.ActiveRule
	RuleStatus        = model.RuleStatus
	Effect            = model.Effect
	Scan              = model.Scan
	ScanState         = model.ScanState
	LFUCounter        = model.LFUCounter
	Eviction          = model.Eviction
	Input             = model.Input
	Window            = model.Window
	Trend             = model.Trend
	Ranking           = model.Ranking
	Source            = model.Source
	Role              = model.Role
	State             = model.State
	SlotMigration     = model.SlotMigration
)

const (
	Version       = model.Version
	Sample        = model.Sample
	Hotkeys       = model.Hotkeys
	LFU           = model.LFU
	TapSource     = model.TapSource
	Capture       = model.Capture
	Log           = model.Log
	SlotStats     = model.SlotStats
	Primary       = model.Primary
	Replica       = model.Replica
	Proxy         = model.Proxy
	Up            = model.Up
	Slow          = model.Slow
	Connecting    = model.Connecting
	Stalled       = model.Stalled
	Busy          = model.Busy
	Loading       = model.Loading
	Full          = model.Full
	Rejected      = model.Rejected
	Down          = model.Down
	Unreachable   = model.Unreachable
	ReadHot       = model.ReadHot
	WriteHot      = model.WriteHot
	BigAndHot     = model.BigAndHot
	MissingKey    = model.MissingKey
	ExpiringSoon  = model.ExpiringSoon
	HotSlot       = model.HotSlot
	SkewedNode    = model.SkewedNode
	Saturated     = model.Saturated
	Connections   = model.Connections
	RetryStorm    = model.RetryStorm
	ReplicaLag    = model.ReplicaLag
	Blind         = model.Blind
	Critical      = model.Critical
	Warning       = model.Warning
	Notice        = model.Notice
	Firing        = model.Firing
	Resolved      = model.Resolved
	Began         = model.Began
	Ended         = model.Ended
	Noted         = model.Noted
	InternalEvent = model.InternalEvent
	SlowCommand   = model.SlowCommand
	LargeRequest  = model.LargeRequest
	LargeReply    = model.LargeReply
	Waiting       = model.Waiting
	Measuring     = model.Measuring
	Relieved      = model.Relieved
	NoRelief      = model.NoRelief
	Scanning      = model.Scanning
	ScanDone      = model.ScanDone
	ScanCancelled = model.ScanCancelled
	Live          = model.Live
	TenSeconds    = model.TenSeconds
	Minute        = model.Minute
	Whole         = model.Whole
	TrendLength   = model.TrendLength
	ByOps         = model.ByOps
	ByBytes       = model.ByBytes
	ByCPU         = model.ByCPU
	ByBandwidth   = model.ByBandwidth
	NoExpiry      = model.NoExpiry
	KeyByKey      = model.KeyByKey
	RedisImport   = model.RedisImport
	ValkeyExport  = model.ValkeyExport
)

var (
	Unknown       = model.Unknown
	UnknownRow    = model.UnknownRow
	NewActiveRule = model.NewActiveRule
	NewLFUCounter = model.NewLFUCounter
	GroupCopies   = model.GroupCopies
	SourcesText   = model.SourcesText
	RatesText     = model.RatesText
)
