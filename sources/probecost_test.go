package sources

import (
	"strconv"
	"testing"
	"time"

	"github.com/keyheat/keyheat/internal/redis/info"
	"github.com/keyheat/keyheat/internal/redis/target"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/link"
)

func TestProbeIsChargedWhatItTook(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		stats           string
		waited, charged time.Duration
	}{
		"a slow probe":               {"cmdstat_memory|usage:calls=2,usec=32020", 33 * ms, 32 * ms},
		"on Redis 6.2":               {"cmdstat_memory:calls=2,usec=32020", 33 * ms, 32 * ms},
		"a quick probe, a slow link": {"cmdstat_memory|usage:calls=2,usec=8", 200 * ms, 0},
		"somebody else's slow call":  {"cmdstat_memory|usage:calls=3,usec=32020", 2 * usualMemoryCost, 0},
		"no commandstats":            {"", 42*ms + 2*usualMemoryCost, 32 * ms},
	} {
		l := link.New(&target.Target{}, "", 0.01, nil)
		stream, hash := &probeRecord{keyType: "stream"}, &probeRecord{keyType: "hash"}
		p := prober{link: l, memoryCalls: memoryCalls{keys: []*probeRecord{hash, stream}, stream: stream, waited: c.waited, roundTrips: 1}}
		p.chargeSlowProbes(info.Parse(c.stats), 0)
		l.Close()
		if now := time.Now(); l.Budget.Spent() != c.charged || stream.isSlow(now) != (c.charged > 0) || hash.isSlow(now) {
			t.Errorf("%s: %v was charged; the stream is %+v, and the hash %+v", name, l.Budget.Spent(), stream, hash)
		}
	}
}

func TestProbeHistoryIsBoundedAndKeepsSlowKeys(t *testing.T) {
	history, slow := newProbeHistory(), snapshot.NewKey("slow", 0, "")
	history.of(slow).slowUntil = time.Now().Add(time.Hour)
	for id := range 10 * maxProbeRecords {
		history.of(snapshot.NewKey(strconv.Itoa(id), 0, ""))
	}
	if len(history.records) > maxProbeRecords || !history.of(slow).isSlow(time.Now()) {
		t.Errorf("there are %d records, and the slow key's is %+v", len(history.records), history.of(slow))
	}
}
