package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/keyheat/keyheat/internal/testkit/testinput"
	"github.com/keyheat/keyheat/internal/testkit/testseed"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model/snapshot"
)

// start runs a server that has the key a. GET a is 20 bytes, and its reply 11. GET x, which misses, is also 20 bytes,
// and its reply is 5 in RESP2 and 3 in RESP3.
func start(t testing.TB) *testserver.Server {
	s := testserver.Start(t)
	s.Do("SET a value")
	return s
}

func TestRepliesOfARealServerArePairedWithTheirRequests(t *testing.T) {
	t.Parallel()
	s := start(t)
	for commands, want := range map[string]string{
		"GET a, GET x, GET a":                             "a=2,40,22 x=1,20,5,miss100%",
		"HELLO 3, GET x, HGETALL h, GET a":                "a=1,20,11 h=1,24,4,miss100% x=1,20,3,miss100%",
		"get a\r\n, GET \"\\x78\"\n, \r\n, *0\r\n, GET a": "a=2,27,22 x=1,11,5,miss100%",
		"MGET a x a":       "a=1,28,25 x=1,7,6,miss100%",
		"MSET m 1 n 22222": "m=1,28,2 n=1,18,3",
		"SELECT 3, GET a, SELECT 99, GET x, RESET, GET a":           "a=1,20,11 a@3=1,20,5,miss100% x@3=1,20,5,miss100%",
		"MULTI, GET x, GET a, EXEC, GET a":                          "a=2,40,31 x=1,20,14,miss100%",
		"MULTI, GET x, DISCARD, GET a":                              "a=1,20,11 x=1,20,9",
		"LLEN a, GET a":                                             "a=2,41,79,error50%",
		"CLIENT REPLY OFF, GET x, CLIENT REPLY ON, GET a":           "a=1,20,11 x=1,NaN,NaN",
		"CLIENT REPLY SKIP, GET x, GET a":                           "a=1,20,11 x=1,NaN,NaN",
		"HELLO 3, SUBSCRIBE c d, GET x, PUBLISH c m, GET a":         "a=1,20,11 x=1,20,3,miss100%",
		"HELLO 3, CLIENT TRACKING ON, GET t, SET t 1, GET x, DEL t": "t=3,67,12,miss100% x=1,20,3,miss100%",
		"EVAL return(1) 1 s, NOSUCH x, GET a":                       "a=1,20,11 s=1,43,4",
		"NOSUCH x, GET a":                                           "a=1,20,11",
		"GET a, CLIENT SETNAME keyheat, GET x": "none of its 4 packets has a Redis command: check the capture's filter, " +
			"and that it has whole packets (tcpdump -s 0)",
	} {
		rounds := exchange(t, s, commands)
		wantEqual(t, commands, summarise(packetsOf(newConn(), 1<<15, rounds)), want)
		if !strings.Contains(commands, "keyheat") {
			wantEqual(t, commands+", by the byte", summarise(packetsOf(newConn(), 1, rounds)), want)
		}
	}
}

func TestLargeRareKeyIsKeptAmongManyBusierOnes(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.Do("SET large %s", strings.Repeat("v", 200_000))
	rounds := []string{"GET large"}
	for round := range 9 {
		var gets []string
		for number := range 1500 {
			gets = append(gets, fmt.Sprint("GET ", round%3, "-", number))
		}
		rounds = append(rounds, strings.Join(gets, ", "))
	}
	complete, err := read(fileOf(packetsOf(newConn(), 1<<15, exchange(t, s, rounds...))))
	if first := complete.Top(1, 1, snapshot.ByBytes).Keys[0]; err != nil || first.Text != "large" ||
		first.Count != 1 || first.BytesOut != 200_011 {
		t.Errorf("the first by bytes is %+v: %v", first, err)
	}
}

func TestMissIsUnknownWhereAReplyIsNotTakenApart(t *testing.T) {
	t.Parallel()
	complete, _ := read(fileOf(packetsOf(newConn(), 1<<15, exchange(t, start(t), "MULTI, MGET a x, EXEC"))))
	if len(complete.Keys) != 2 || complete.Keys[0].MissFraction.Known() || complete.Keys[1].MissFraction.Known() {
		t.Errorf("the keys are %+v", complete.Keys)
	}
}

func TestRowHasItsCallersLatencyAndARateByThePacketsTimes(t *testing.T) {
	t.Parallel()
	rounds := exchange(t, start(t), "HELLO 2 AUTH default hunter2 SETNAME web-1", "SET k hunter2", strings.Repeat("GET a, ", 49)+"GET a")
	s, _ := read(fileOf(packetsOf(newConn(), 1460, slices.Concat(rounds, slices.Repeat(rounds[2:], 199)))))
	r := s.Keys[0]
	got := fmt.Sprintf("%s on %s: %.0f/s over %.2f s, %.1f ms, from %v, %s", r.Text, r.Node,
		r.Ops, s.Seconds, r.LatencyMs, r.Callers, s.Findings[0].Kind)
	wantEqual(t, "the row", got, "a on 10.0.0.1:6379: 4975/s over 2.01 s, 1.0 ms, from [{web-1@10.0.0.7 1}], read-hot")
	if text, _ := json.Marshal(s); bytes.Contains(text, []byte("hunter2")) || s.Nodes[0].CPU.Known() || s.Nodes[0].Clients.Known() {
		t.Errorf("the snapshot is %s", text)
	}
}

func TestSplitRepeatedAndReorderedSegmentsChangeNothing(t *testing.T) {
	t.Parallel()
	value := strings.Repeat("v", 3000)
	rounds := exchange(t, start(t), "SET big "+value+", GET a, MGET big x", "SELECT 1, GET a",
		"MULTI, INCR n, GET n, EXEC", strings.Repeat("GET x, ", 600)+"GET n")
	want := summarise(packetsOf(newConn(), 1<<15, rounds))
	testseed.Check(t, func(t *rapid.T) {
		packets := packetsOf(newConn(), rapid.IntRange(60, 2000).Draw(t, "size"), rounds)
		for range rapid.IntRange(1, 10).Draw(t, "changes") {
			at, later := rapid.IntRange(2, len(packets)-2).Draw(t, "at"), rapid.IntRange(1, 5).Draw(t, "later")
			p := packets[at]
			switch next := min(at+later, len(packets)-1); {
			case rapid.Bool().Draw(t, "repeats"):
				cut := rapid.IntRange(0, len(p.Payload)).Draw(t, "cut")
				p.Seq += uint32(cut)
				p.Payload = p.Payload[cut:]
				p.Time = packets[next].Time
				packets = slices.Insert(packets, next+1, p)
			case !slices.ContainsFunc(packets[at:next+1], func(other testinput.Packet) bool {
				return other.Time != p.Time || other.From != p.From
			}):
				packets[at], packets[next] = packets[next], p
			}
		}
		if got := summarise(packets); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestJoiningMidStreamPairsNoReplyWithTheWrongRequest(t *testing.T) {
	t.Parallel()
	s := start(t)
	lookalike := "x\r\n*2\r\n$3\r\nABC\r\n$1\r\nz\r\n"
	rounds := exchange(t, s, testinput.Request("SET", "k", strings.Repeat(lookalike, 20))+", GET x", "GET x, GET x, GET x", "GET a")
	packets := packetsOf(newConn(), 100, rounds)
	for from := 3; from < len(packets)-1; from++ {
		if got := summarise(packets[from:]); !regexp.MustCompile(`^a=1,20,11( x=\d,\d+,\d+,miss100%)?$`).MatchString(got) {
			t.Errorf("from packet %d it gave %s", from, got)
		}
	}

	// A pipelining client sends its next request while the replies to requests that were not captured still come in.
	c := newConn()
	c.Send(testinput.Start, true, rounds[1].sent)
	old := c.Send(testinput.Start, false, rounds[1].got)
	request := c.Send(testinput.Start, true, rounds[2].sent)
	request.Ack = old.Seq
	wantEqual(t, "a busy connection", summarise([]testinput.Packet{request, old, c.Send(testinput.Start, false, rounds[2].got)}),
		"a=1,20,11")
}

func TestLostPacketsAreShownAndWidenTheInterval(t *testing.T) {
	t.Parallel()
	all := packetsOf(newConn(), 1460, slices.Repeat(exchange(t, start(t), "GET x", "GET a"), 500))
	without := func(lost func(at int) bool) (packets []testinput.Packet) {
		for at, p := range all {
			if at < 10 || !lost(at) {
				packets = append(packets, p)
			}
		}
		return packets
	}
	describe := func(packets []testinput.Packet) string {
		s, _ := read(fileOf(packets))
		a := s.Keys[slices.IndexFunc(s.Keys, func(r snapshot.Row) bool { return r.Text == "a" })]
		return fmt.Sprintf("%s, lost %.2f, a misses %.0f and may be %.1f times that",
			testinput.Counts(s), s.Input.Lost, a.MissFraction, a.OpsHigh/a.Ops)
	}
	wantEqual(t, "lost requests", describe(without(func(at int) bool { return at%20 == 2 })),
		"a=500 x=401, lost 0.10, a misses 0 and may be 1.1 times that")
	wantEqual(t, "lost replies", describe(without(func(at int) bool { return at%20 == 3 })),
		"a=500 x=500, lost 0.00, a misses 0 and may be 1.0 times that")
	wantEqual(t, "one direction", describe(without(func(at int) bool { return at%2 == 1 })),
		"a=500 x=500, lost 0.00, a misses 0 and may be 1.0 times that")
}

func TestRequestsToAStalledServerAreCountedBeforeTheEnd(t *testing.T) {
	c, aggregator := newConn(), testinput.NewAggregator(snapshot.Capture)
	f := newFlows(Options{}, aggregator.Aggregator)
	request := []byte(testinput.Request("GET", "a"))
	f.add(&segment{from: c.Client, to: c.Server, payload: request}, testinput.Start.UnixNano())
	f.advance(testinput.Start.Add(sweepEvery).UnixNano())
	if aggregator.Input().Commands > 0 {
		t.Error("it did not wait for the reply")
	}
	f.advance(testinput.Start.Add(2 * sweepEvery).UnixNano())
	if aggregator.Input().Commands != 1 {
		t.Error("it is still waiting")
	}
	for seq := range 3 * maxWaiting {
		f.add(&segment{from: c.Client, to: c.Server, seq: uint32((1 + seq) * len(request)), payload: request}, f.now)
	}
	if counted := aggregator.Input().Commands; counted < 2*maxWaiting {
		t.Errorf("only %d were counted", counted)
	}
}

func TestEveryKindOfFileAndAddressReadsTheSame(t *testing.T) {
	t.Parallel()
	s := start(t)
	rounds := exchange(t, s, "SET big "+strings.Repeat("v", 1000), "GET a")
	for _, server := range []string{"10.0.0.1:6379", "[fd00::1]:6379"} {
		for _, link := range []layers.LinkType{layers.LinkTypeEthernet, layers.LinkTypeNull, layers.LinkTypeRaw} {
			for _, pcapng := range []bool{false, true} {
				var file, packed bytes.Buffer
				c := newConn()
				c.Server = netip.MustParseAddrPort(server)
				c.Client = netip.AddrPortFrom(c.Server.Addr().Next(), 50000)
				testinput.NewFile(&file, link, pcapng).Write(packetsOf(c, 1460, rounds)...)
				packer := gzip.NewWriter(&packed)
				_, _ = packer.Write(file.Bytes())
				_ = packer.Close()
				for _, content := range [][]byte{file.Bytes(), packed.Bytes()} {
					s, err := read(content)
					wantEqual(t, fmt.Sprint(server, link, pcapng), fmt.Sprint(summary(s), " ", err), "a=1,20,11 big=1,1031,5 <nil>")
				}
			}
		}
	}

	// What a short snap length cuts from the middle of a value is not needed.
	var file bytes.Buffer
	short := testinput.NewFile(&file, layers.LinkTypeRaw, false)
	short.Snap = 200
	c := newConn()
	short.Write(c.Open(testinput.Start)...)
	short.Write(c.Send(testinput.Start, true, rounds[0].sent[:1031]), c.Send(testinput.Start, false, []byte("+OK\r\n")))
	snap, _ := read(file.Bytes())
	wantEqual(t, "a short snap length", summary(snap), "big=1,1031,5")
}

func TestBadFileGivesWhatCouldBeReadAndNamesTheCause(t *testing.T) {
	t.Parallel()
	rounds := exchange(t, start(t), "GET a", "GET x")
	packets := packetsOf(newConn(), 1460, rounds)
	complete, last := fileOf(packets), len(fileOf(packets[:4]))
	corrupt, otherLink := slices.Clone(complete), slices.Clone(complete)
	copy(corrupt[last+8:], "\xff\xff\xff\x7f")
	otherLink[20] = 105
	var ng bytes.Buffer
	testinput.NewFile(&ng, layers.LinkTypeEthernet, true).Write(packets[:5]...)
	other := func(payload string) []byte {
		return fileOf(packetsOf(newConn(), 1460, []round{{sent: []byte(payload)}}))
	}
	replica := newConn()

	for name, c := range map[string]struct {
		file          []byte
		counts, cause string
	}{
		"cut in a header": {complete[:last+5], "a=1", "cut short, in packet 5"},
		"cut after one":   {complete[:last+16], "a=1", "cut short, in packet 5"},
		"cut in a packet": {complete[:last+30], "a=1", "cut short, in packet 5"},
		"cut pcapng":      {ng.Bytes()[:ng.Len()-30], "a=1", "cut short, in packet 5"},
		"corrupt":         {corrupt, "a=1", "packet 5 and all after it cannot be read"},
		"empty":           {nil, "", "it is empty"},
		"no packet":       {complete[:24], "", "none of its 0 packets"},
		"text":            {[]byte(testserver.MonitorLine("lua", "GET", "a")), "", "text goes to --log"},
		"radio":           {otherLink, "", "link type 105"},
		"TLS":             {other("\x16\x03\x01\x02\x00\x01"), "", "is TLS, which a capture cannot read: use --sources sample"},
		"HTTP":            {other("GET /a HTTP/1.1\r\nHost: shop\r\n\r\n"), "", "has a Redis command"},
		"replication":     {fileOf([]testinput.Packet{replica.Send(testinput.Start, false, rounds[0].sent)}), "", "has a Redis command"},
	} {
		s, err := read(c.file)
		if testinput.Counts(s) != c.counts || err == nil || !strings.Contains(err.Error(), c.cause) || s.Input.Problem != err.Error() {
			t.Errorf("%s gave %q and %v", name, testinput.Counts(s), err)
		}
	}
}

func FuzzFile(f *testing.F) {
	rounds := []round{
		{
			[]byte(testinput.Request("MULTI") + testinput.Request("MGET", "a", "b") + "EXEC\n"),
			[]byte("+OK\r\n+QUEUED\r\n*1\r\n*2\r\n_\r\n$1\r\nv\r\n"),
		},
		{[]byte(testinput.Request("SELECT", "1") + "CLIENT REPLY SKIP\nEVAL x 1 k\nGET a\n"), []byte("-ERR\r\n>1\r\n:1\r\n$-1\r\n")},
	}
	for _, pcapng := range []bool{false, true} {
		var file bytes.Buffer
		testinput.NewFile(&file, layers.LinkTypeEthernet, pcapng).Write(packetsOf(newConn(), 30, rounds)...)
		f.Add(file.Bytes())
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		s, err := read(file)
		if _, unprintable := json.Marshal(s); unprintable != nil || (err == nil) != (s.Input.Commands > 0 && s.Input.Problem == "") {
			t.Errorf("%+v with %v, %v", s.Input, err, unprintable)
		}
	})
}
