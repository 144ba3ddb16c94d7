// Package testinput makes capture files for tests and benchmarks, and shows what an aggregator has counted.
package testinput

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/keyheat/keyheat/model"
	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/passive"
)

// Start is when each made-up input begins.
var Start = time.Date(2026, 1, 2, 15, 4, 5, 0, time.UTC)

// Request writes a command as clients do.
func Request(args ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "*%d\r\n", len(args))
	for _, arg := range args {
		fmt.Fprintf(&text, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return text.String()
}

// Packet is one TCP segment.
type Packet struct {
	Time     time.Time
	From, To netip.AddrPort
	Seq, Ack uint32
	SYN, FIN bool
	Payload  []byte
}

// Conn gives one connection's packets their sequence numbers.
type Conn struct {
	Client, Server netip.AddrPort
	// Up and Down are the next sequence numbers.
	Up, Down uint32
}

// Send returns the next packet of one side.
func (c *Conn) Send(at time.Time, fromClient bool, payload []byte) Packet {
	if fromClient {
		c.Up += uint32(len(payload))
		return Packet{Time: at, From: c.Client, To: c.Server, Seq: c.Up - uint32(len(payload)), Ack: c.Down, Payload: payload}
	}
	c.Down += uint32(len(payload))
	return Packet{Time: at, From: c.Server, To: c.Client, Seq: c.Down - uint32(len(payload)), Ack: c.Up, Payload: payload}
}

// Open returns the handshake.
func (c *Conn) Open(at time.Time) []Packet {
	return []Packet{
		{Time: at, From: c.Client, To: c.Server, Seq: c.Up - 1, SYN: true},
		{Time: at, From: c.Server, To: c.Client, Seq: c.Down - 1, Ack: c.Up, SYN: true},
	}
}

// File writes packets. It panics if it cannot.
type File struct {
	// Snap, if set, is how much of each packet is kept.
	Snap   int
	link   layers.LinkType
	write  func(gopacket.CaptureInfo, []byte) error
	buffer gopacket.SerializeBuffer
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// NewFile begins a pcap or pcapng file. Its link type must be Ethernet, Null or Raw.
func NewFile(to io.Writer, link layers.LinkType, pcapng bool) *File {
	f := &File{link: link, buffer: gopacket.NewSerializeBuffer()}
	if pcapng {
		w, err := pcapgo.NewNgWriter(to, link)
		must(err)
		f.write = func(about gopacket.CaptureInfo, data []byte) error {
			return errors.Join(w.WritePacket(about, data), w.Flush())
		}
		return f
	}
	w := pcapgo.NewWriter(to)
	must(w.WriteFileHeader(1<<18, link))
	f.write = w.WritePacket
	return f
}

// Write adds the packets.
func (f *File) Write(packets ...Packet) {
	for _, p := range packets {
		from, to := p.From.Addr().AsSlice(), p.To.Addr().AsSlice()
		var ip gopacket.SerializableLayer = &layers.IPv4{Version: 4, Protocol: layers.IPProtocolTCP, SrcIP: from, DstIP: to}
		kind, family := layers.EthernetTypeIPv4, layers.ProtocolFamilyIPv4
		if p.From.Addr().Is6() {
			ip = &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolTCP, SrcIP: from, DstIP: to}
			kind, family = layers.EthernetTypeIPv6, layers.ProtocolFamilyIPv6Darwin
		}
		all := map[layers.LinkType][]gopacket.SerializableLayer{
			layers.LinkTypeEthernet: {
				&layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: layers.EthernetTypeDot1Q},
				&layers.Dot1Q{Type: kind},
			},
			layers.LinkTypeNull: {&layers.Loopback{Family: family}},
		}[f.link]
		tcp := &layers.TCP{
			SrcPort: layers.TCPPort(p.From.Port()), DstPort: layers.TCPPort(p.To.Port()),
			Seq: p.Seq, Ack: p.Ack, SYN: p.SYN, FIN: p.FIN, ACK: !p.SYN || p.Ack != 0,
		}
		must(gopacket.SerializeLayers(f.buffer, gopacket.SerializeOptions{FixLengths: true},
			append(all, ip, tcp, gopacket.Payload(p.Payload))...))
		data := f.buffer.Bytes()
		kept := data[:min(len(data), cmp.Or(f.Snap, len(data)))]
		must(f.write(gopacket.CaptureInfo{Timestamp: p.Time, CaptureLength: len(kept), Length: len(data)}, kept))
	}
}

// Aggregator is a passive.Aggregator with a model of its own, as for an input that is read with no server.
type Aggregator struct {
	*passive.Aggregator
	model atomic.Pointer[model.Model]
}

// NewAggregator returns an aggregator that counts every database.
func NewAggregator(source snapshot.Source) *Aggregator {
	l := &Aggregator{}
	l.Aggregator = passive.New(passive.Options{Source: source, Name: "input", DB: -1, Open: func(start time.Time) *model.Model {
		l.model.Store(model.New(model.Config{Thresholds: diagnosis.DefaultThresholds(), Start: start}))
		return l.model.Load()
	}})
	return l
}

// Snapshot returns the counts in a window. It is empty if nothing was counted.
func (l *Aggregator) Snapshot(window snapshot.Window) *snapshot.Snapshot {
	if m := l.model.Load(); m != nil {
		return m.Snapshot(l.Now(), window)
	}
	return &snapshot.Snapshot{Input: new(l.Input())}
}

// Whole ends the input, and returns a snapshot of all of it.
func (l *Aggregator) Whole() *snapshot.Snapshot {
	l.End()
	return l.Snapshot(snapshot.Whole)
}

// Counts lists the rows in order of name, as in "a=2 b@3=1" for b in database 3.
func Counts(s *snapshot.Snapshot) string {
	var rows []string
	for _, r := range s.Keys {
		rows = append(rows, strings.Replace(fmt.Sprintf("%.20s@%d=%.0f", r.Text, r.DB, r.Count), "@0=", "=", 1))
	}
	slices.Sort(rows)
	return strings.Join(rows, " ")
}
