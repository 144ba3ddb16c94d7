package capture

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/keyheat/keyheat/internal/testkit/testinput"
	"github.com/keyheat/keyheat/internal/testkit/testserver"
	"github.com/keyheat/keyheat/model/snapshot"
)

// round is some requests, and what a real server answered.
type round struct{ sent, got []byte }

// exchange sends each round's commands as one pipeline. Commas separate them, and one that ends in a line break is sent as it is.
func exchange(t testing.TB, s *testserver.Server, rounds ...string) (all []round) {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	for _, commands := range rounds {
		var r round
		for command := range strings.SplitSeq(commands+", PING the-end", ", ") {
			if !strings.HasSuffix(command, "\n") {
				command = testinput.Request(strings.Fields(command)...)
			}
			r.sent = append(r.sent, command...)
		}
		_, err = conn.Write(r.sent)
		for buffer := make([]byte, 64<<10); err == nil && !bytes.HasSuffix(r.got, []byte("the-end\r\n")); {
			var n int
			n, err = conn.Read(buffer)
			r.got = append(r.got, buffer[:n]...)
		}
		all = append(all, r)
		if err != nil {
			t.Fatalf("%.80s: %v", commands, err)
		}
	}
	return all
}

func newConn() *testinput.Conn {
	// The sequence numbers wrap around.
	return &testinput.Conn{
		Client: netip.MustParseAddrPort("10.0.0.7:50000"), Server: netip.MustParseAddrPort("10.0.0.1:6379"),
		Up: 1<<32 - 50, Down: 1<<32 - 20,
	}
}

// packetsOf cuts the rounds into packets. Each round begins 10 ms after the one before, and is answered in 1 ms.
func packetsOf(c *testinput.Conn, size int, rounds []round) []testinput.Packet {
	packets := c.Open(testinput.Start)
	for i, r := range rounds {
		at := testinput.Start.Add(time.Duration(i) * 10 * time.Millisecond)
		for piece := range slices.Chunk(r.sent, size) {
			packets = append(packets, c.Send(at, true, piece))
		}
		for piece := range slices.Chunk(r.got, size) {
			packets = append(packets, c.Send(at.Add(time.Millisecond), false, piece))
		}
	}
	return packets
}

func fileOf(packets []testinput.Packet) []byte {
	var file bytes.Buffer
	testinput.NewFile(&file, layers.LinkTypeEthernet, false).Write(packets...)
	return file.Bytes()
}

func read(file []byte) (*snapshot.Snapshot, error) {
	aggregator := testinput.NewAggregator(snapshot.Capture)
	err := Read(bytes.NewReader(file), Options{}, aggregator.Aggregator)
	return aggregator.Whole(), err
}

// summary lists each key with its count, its bytes in and out, and its shares of misses and errors.
func summary(s *snapshot.Snapshot) string {
	var rows []string
	for _, r := range s.Keys {
		text := fmt.Sprintf("%.20s@%d=%.0f,%.0f,%.0f", r.Text, r.DB, r.Count, r.BytesIn, r.BytesOut)
		if r.MissFraction > 0 {
			text += fmt.Sprintf(",miss%.0f%%", 100*r.MissFraction)
		}
		if r.ErrorFraction > 0 {
			text += fmt.Sprintf(",error%.0f%%", 100*r.ErrorFraction)
		}
		rows = append(rows, strings.Replace(text, "@0=", "=", 1))
	}
	slices.Sort(rows)
	return strings.Join(rows, " ")
}

func summarise(packets []testinput.Packet) string {
	s, err := read(fileOf(packets))
	if err != nil {
		return err.Error()
	}
	return summary(s)
}

func wantEqual(t interface{ Errorf(string, ...any) }, what, got, want string) {
	if got != want {
		t.Errorf("%s gave\n%s, want\n%s", what, got, want)
	}
}
