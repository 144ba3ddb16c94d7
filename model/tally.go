package model

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/axiomhq/hyperloglog"

	"github.com/keyheat/keyheat/internal/base/topk"
)

const (
	// tallyCapacity is how many keys a node tracks between two readings.
	tallyCapacity = 1024
	// usualKeyBytes is the largest name whose buffer is kept for the next key.
	usualKeyBytes = 256
	// bulkBytes of a command's traffic rank as one more command.
	bulkBytes = 4096
)

// tally counts a node's batches until the next reading seals them into a slice.
type tally struct {
	keys     *topk.Summary[tallied]
	total    sampleTotal
	distinct *hyperloglog.Sketch
	groups   *groupTally // nil for the tap, which lists only leading keys
	// weighs is set if it sees every command, and so can rank by bytes too.
	weighs bool
}

type tallied struct {
	name []byte
	keyDetail
	// inBatch is the key's weight in the batch with that number.
	batch, inBatch float64
	run            int
	// followed is its profile, if any, as of that batch.
	followed *profile
}

func newTally() *tally { return &tally{keys: topk.New[tallied](tallyCapacity)} }

func newGroupingTally(g *grouper) *tally {
	// Keys are evicted only from a very large sample, of which a part will do.
	const oneIn = 64
	t, evicted := newTally(), 0
	t.groups = newGroupTally(g)
	t.keys.Evicted = func(e *topk.Entry[tallied]) {
		if evicted++; evicted%oneIn == 0 {
			t.groups.addKey(e, oneIn)
		}
	}
	return t
}

// newSketch returns a counter of distinct items that takes 1 KiB and errs by about 3%.
func newSketch() *hyperloglog.Sketch {
	sketch, _ := hyperloglog.NewSketch(10, false) // fails only for a precision out of range
	return sketch
}

func mergeSketch(into, from *hyperloglog.Sketch) {
	_ = into.Merge(from) // fails only for unequal precisions
}

func estimateUnion(sketches ...*hyperloglog.Sketch) Number {
	union := newSketch()
	for _, sketch := range sketches {
		if sketch != nil {
			mergeSketch(union, sketch)
		}
	}
	return Number(union.Estimate())
}

func (t *tally) add(batch *Batch, seed maphash.Seed, followed profiles) {
	if batch.Ops == 0 {
		return
	}
	weight := batch.Weight
	batchWeight := weight * float64(batch.Ops)
	t.total.add(sampleTotal{
		ops: batchWeight, lines: float64(batch.Ops), batches: 1,
		batchSquares: batchWeight * batchWeight, lineSquares: weight * batchWeight,
	}, 1)
	if t.distinct == nil {
		t.distinct = newSketch()
	}

	var (
		caller   *topk.Entry[groupCount]
		clientID uint64
	)
	for i, run := 0, -1; i < len(batch.Accesses); i++ {
		access := &batch.Accesses[i]
		if access.Run != run {
			run, caller, clientID = access.Run, t.groups.caller(access.Caller), maphash.Bytes(seed, access.Client)
			t.total.runs++
		}
		if caller.Weight += weight; access.Write {
			caller.Value.writes += weight
		}
		id := keyID(seed, access.Key, access.DB)
		bulk := 0.0
		if t.weighs {
			bulk = weight * float64((access.RequestBytes+access.Reply.Bytes)/bulkBytes)
		}
		entry, fresh := t.keys.Add(id, weight+bulk)
		key := &entry.Value
		if fresh {
			begin(key, access.Key, access.DB)
			t.distinct.InsertHash(id)
		}
		if key.batch != t.total.batches {
			key.batch, key.inBatch, key.run, key.followed = t.total.batches, 0, -1, followed[id]
			key.batches++
		}
		if key.run != access.Run {
			key.run, key.caller = access.Run, caller.Value.name
			if key.runs++; key.followed != nil {
				key.followed.meet(clientID)
			}
		}
		key.bulk += bulk
		key.count(access, weight, batchWeight)
		if key.followed != nil {
			key.followed.count(access, caller.ID, caller.Value.name, weight, seed)
		}
	}
}

func begin[Name string | []byte](k *tallied, name Name, db int) {
	if cap(k.name) > usualKeyBytes {
		k.name = nil
	}
	k.name = append(k.name[:0], name[:min(len(name), MaxKeyBytes)]...)
	k.keyDetail = keyDetail{db: db, truncated: len(name) > MaxKeyBytes}
	k.batch = 0
}

func (k *tallied) count(access *Access, weight, batchWeight float64) {
	// (y+w)² - y², so that no pass over the keys is needed when the batch ends.
	k.squares += weight * (2*k.inBatch + weight)
	k.inBatch += weight
	k.products += weight * batchWeight
	k.requestBytes += weight * float64(access.RequestBytes)
	k.commands.add(access.Command, float32(weight))
	if access.Write {
		k.writes += weight
	}
	if access.InScript {
		k.inScript += weight
	}
	if access.WholeValue {
		k.wholeValues += weight
	}
	if access.Reply != (Reply{}) {
		k.countReply(access, weight)
	}
}

func (k *tallied) countReply(access *Access, weight float64) {
	reply, r := &access.Reply, &k.replies
	r.bytes += weight * float64(reply.Bytes)
	if reply.Missed != 0 && !access.Write {
		if r.lookups += weight; reply.Missed == Yes {
			k.misses += weight
		}
	}
	if reply.Failed != 0 {
		if r.judged += weight; reply.Failed == Yes {
			r.errors += weight
		}
	}
	if seconds := float64(reply.Latency) / float64(time.Second); seconds > 0 {
		r.timed, r.seconds = r.timed+weight, r.seconds+weight*seconds
		if seconds > r.slowest {
			r.slowest = seconds
		}
	}
}

// seal moves the tally's heaviest keys into a slice that ends with the reading.
func (t *tally) seal(reading Poll, keep allowance) *slice {
	s := &slice{
		start: reading.Time.Add(-time.Duration(reading.Usage.Seconds * float64(time.Second))), end: reading.Time,
		usage: reading.Usage, slowest: reading.Latency, sample: t.total, distinct: t.distinct,
	}
	s.sample.floor = t.keys.Floor()
	entries := slices.SortedFunc(t.keys.All(), func(a, b *topk.Entry[tallied]) int { return cmp.Compare(b.Weight, a.Weight) })
	room := s.makeRoom(keep, len(entries))
	for _, e := range entries {
		if ops := e.Weight - e.Value.bulk; room.take(e.ID, len(e.Value.name), ops+e.Error) {
			s.keys = append(s.keys, keyCount{e.ID, string(e.Value.name), ops, e.Error, e.Value.keyDetail})
		}
	}
	if t.groups != nil {
		for _, e := range entries {
			t.groups.addKey(e, 1)
		}
		t.groups.seal(s, reading, keep)
	}
	t.reset()
	return s
}

func (t *tally) reset() {
	t.keys.Reset()
	t.total, t.distinct = sampleTotal{}, nil
	if t.groups != nil {
		t.groups.reset()
	}
}
