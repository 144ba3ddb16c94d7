// Package workload is one table of traffic whose truth is known. The simulation
// and the tests on real servers both run it.
package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Workload is the traffic on one node, and the right verdict on it.
type Workload struct {
	Name    string
	Streams []Stream
	// Hot is the key that keyheat must name, or empty if the traffic is calm.
	Hot string
	// MayBeUnexplained is set if some of the traffic can elude a sample. keyheat may then say so in place of naming
	// the hot key, or beside a calm verdict. It must still never call a node with a hot key OK.
	MayBeUnexplained bool
	// Sources is the value of --sources, if the workload is about one source. The simulation has only the sample.
	Sources string
}

// Stream is commands of one sort.
type Stream struct {
	// Command is GET, SET, SETEX, INCR, HGET, LPOS, MGET or EVAL.
	Command string
	Keys    Keys
	// Rate is the commands a second, which arrive at random times. It is 0 for a flood.
	Rate float64
	// Pipeline is how many commands go together. 0 means one at a time.
	Pipeline int
	// Every makes the stream a flood, which sends one pipeline at about this interval.
	Every time.Duration
	// MinBytes and MaxBytes bound the size of the value that is written, or that is stored for the reads to find.
	MinBytes, MaxBytes int
	// Members is the length of LPOS's list or HGET's hash, the keys in an MGET, or how often an EVAL's script reads its key.
	Members int
	// AlsoKey is in every MGET, beside the keys that are drawn.
	AlsoKey string
	// From and Until are the times after keyheat's start in which the stream runs. An Until of 0 is never.
	From, Until time.Duration
}

// MeanRate is the stream's commands a second while it runs.
func (s Stream) MeanRate() float64 {
	if s.Every > 0 {
		return float64(s.Pipeline) / s.Every.Seconds()
	}
	return s.Rate
}

// RunsAt reports whether the stream runs at that time after keyheat's start.
func (s Stream) RunsAt(t time.Duration) bool { return t >= s.From && (s.Until == 0 || t < s.Until) }

// Writes reports whether the stream's command is a write.
func (s Stream) Writes() bool { return slices.Contains([]string{"SET", "SETEX", "INCR"}, s.Command) }

// ValueBytes is the size of one key's value. It is the same whenever it is asked for.
func (s Stream) ValueBytes(key int) int { return s.MinBytes + key*7919%(s.MaxBytes-s.MinBytes+1) }

// Keys is the keys that a stream draws from.
type Keys struct {
	// Name has a * for the key's number, unless there is only one key.
	Name  string
	Count int
	// Zipf is the exponent of their popularity. With 0, all are equally popular.
	Zipf float64
}

// One is a single key.
func One(name string) Keys { return Keys{Name: name, Count: 1} }

// NameOf returns the name of the key with that number. Key 0 is the most popular.
func (k Keys) NameOf(key int) string { return strings.Replace(k.Name, "*", strconv.Itoa(key), 1) }

// Drawer returns a function that draws a key's number.
func (k Keys) Drawer(random *rand.Rand) func() int {
	if k.Zipf == 0 {
		return func() int { return random.IntN(k.Count) }
	}
	shares := k.cumulativeShares()
	return func() int {
		key, _ := slices.BinarySearch(shares, random.Float64())
		return min(key, k.Count-1)
	}
}

// Share is the part of the draws that go to the key with that number.
func (k Keys) Share(key int) float64 {
	if k.Zipf == 0 {
		return 1 / float64(k.Count)
	}
	shares := k.cumulativeShares()
	if key == 0 {
		return shares[0]
	}
	return shares[key] - shares[key-1]
}

// sharesByKeys holds the results of cumulativeShares, which take long to make.
var sharesByKeys sync.Map

// cumulativeShares is needed because the standard library's Zipf takes no exponent of 1 or less.
func (k Keys) cumulativeShares() []float64 {
	k.Name = ""
	if shares, made := sharesByKeys.Load(k); made {
		return shares.([]float64)
	}
	shares, sum := make([]float64, k.Count), 0.0
	for key := range shares {
		sum += math.Pow(float64(key+1), -k.Zipf)
		shares[key] = sum
	}
	for key := range shares {
		shares[key] /= sum
	}
	sharesByKeys.Store(k, shares)
	return shares
}
