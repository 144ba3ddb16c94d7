package workload

import (
	"slices"
	"time"
)

// ChangeAt is when the traffic changes, in the workloads in which it does.
const ChangeAt = 5 * time.Second

var (
	products = Keys{Name: "product:*", Count: 100_000, Zipf: 0.8}
	sessions = Keys{Name: "session:*", Count: 20_000}

	smallReads    = Stream{Command: "GET", Keys: products, Rate: 10_000, MinBytes: 50, MaxBytes: 200}
	sessionWrites = Stream{Command: "SETEX", Keys: sessions, Rate: 3000, MinBytes: 2000, MaxBytes: 6000}
	batchJob      = Stream{Command: "GET", Keys: Keys{Name: "export:*", Count: 50_000}, Pipeline: 50_000, Every: 3 * time.Second}

	rareLargeReads = Stream{Command: "GET", Keys: One("report"), Rate: 10, MinBytes: 2_000_000, MaxBytes: 2_000_000}
)

func hotReads(rate float64) Stream {
	return Stream{Command: "GET", Keys: One("sale"), Rate: rate, MinBytes: 100, MaxBytes: 100}
}

func (s Stream) at(rate float64, pipeline int) Stream {
	s.Rate = rate
	s.Pipeline = pipeline
	return s
}

func (s Stream) between(from, until time.Duration) Stream {
	s.From = from
	s.Until = until
	return s
}

// Table has the calm workloads first.
var Table = []Workload{
	{Name: "calm-unpipelined", Streams: []Stream{smallReads}},
	{Name: "calm-pipelined", Streams: []Stream{smallReads.at(100_000, 25)}},
	{Name: "calm-large-writes", Streams: []Stream{sessionWrites, smallReads.at(2000, 0)}},
	{Name: "calm-large-reads", Streams: []Stream{
		{Command: "GET", Keys: Keys{Name: "page:*", Count: 10_000}, Rate: 4000, MinBytes: 2000, MaxBytes: 12_000},
	}},
	{Name: "calm-spikes", Streams: []Stream{smallReads, batchJob}, MayBeUnexplained: true},

	{Name: "jump", Hot: "sale", Streams: []Stream{
		smallReads.at(100_000, 25).between(0, ChangeAt),
		smallReads.at(80_000, 25).between(ChangeAt, 0),
		hotReads(20_000).between(ChangeAt, 0),
	}},
	{Name: "jump-after-flood", Hot: "sale", Streams: []Stream{
		smallReads.at(20_000, 0).between(0, ChangeAt),
		{Command: "GET", Keys: batchJob.Keys, Rate: 500_000, Pipeline: 1000, From: ChangeAt - time.Second, Until: ChangeAt},
		smallReads.at(15_000, 0).between(ChangeAt, 0),
		hotReads(5000).between(ChangeAt, 0),
	}},
	{Name: "counter-among-large-writes", Hot: "visits", Streams: []Stream{
		sessionWrites.between(ChangeAt, 0),
		{Command: "INCR", Keys: One("visits"), Rate: 2000, From: ChangeAt},
	}},
	{Name: "steady-key-among-floods", Hot: "sale", Streams: []Stream{hotReads(5000), batchJob}, MayBeUnexplained: true},
	{Name: "key-in-floods", Hot: "sale", MayBeUnexplained: true, Streams: []Stream{
		smallReads,
		{Command: "GET", Keys: One("sale"), Pipeline: 20_000, Every: time.Second, MinBytes: 100, MaxBytes: 100},
	}},
	{Name: "key-in-small-floods", Hot: "sale", MayBeUnexplained: true, Streams: []Stream{
		smallReads.at(1000, 0),
		{Command: "GET", Keys: One("sale"), Pipeline: 1500, Every: time.Second, MinBytes: 100, MaxBytes: 100},
	}},
	{Name: "rare-large-value", Hot: "report", MayBeUnexplained: true, Streams: []Stream{
		{Command: "HGET", Keys: Keys{Name: "user:*", Count: 200}, Rate: 2500, Members: 150, MinBytes: 200, MaxBytes: 200},
		rareLargeReads,
	}},
	{Name: "large-field", Hot: "catalog", MayBeUnexplained: true, Streams: []Stream{
		smallReads,
		{Command: "HGET", Keys: One("catalog"), Rate: 40, MinBytes: 500_000, MaxBytes: 500_000},
	}},
	{Name: "slow-list-search", Hot: "queue", MayBeUnexplained: true, Streams: []Stream{
		{Command: "LPOS", Keys: One("queue"), Rate: 1000, Members: 350_000, MinBytes: 8, MaxBytes: 8},
	}},
	{Name: "slow-search-among-fast", Hot: "queue", MayBeUnexplained: true, Streams: []Stream{
		{Command: "LPOS", Keys: One("queue"), Rate: 60, Members: 350_000, MinBytes: 8, MaxBytes: 8},
		{Command: "LPOS", Keys: Keys{Name: "cart:*", Count: 20}, Rate: 300, Members: 2, MinBytes: 8, MaxBytes: 8},
	}},
	{Name: "rare-large-value-ranked", Hot: "report", Sources: "hotkeys", MayBeUnexplained: true, Streams: []Stream{
		smallReads.at(1000, 0), rareLargeReads,
	}},
	{Name: "script-loop", Hot: "limits", Sources: "hotkeys", MayBeUnexplained: true, Streams: []Stream{
		{Command: "EVAL", Keys: One("limits"), Rate: 20, Members: 1000, MinBytes: 100, MaxBytes: 100},
	}},
	{Name: "key-in-every-mget", Hot: "config", Sources: "hotkeys", MayBeUnexplained: true, Streams: []Stream{
		{Command: "MGET", Keys: Keys{Name: "item:*", Count: 20_000}, AlsoKey: "config", Rate: 2000, Members: 100, MinBytes: 10, MaxBytes: 10},
	}},
}

// Named returns one workload of the table.
func Named(name string) Workload {
	return Table[slices.IndexFunc(Table, func(w Workload) bool { return w.Name == name })]
}
