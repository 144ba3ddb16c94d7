package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/keyheat/keyheat/model/snapshot"
	"github.com/keyheat/keyheat/sources/passive"
)

type packetReader interface {
	ZeroCopyReadPacketData() ([]byte, gopacket.CaptureInfo, error)
	LinkType() layers.LinkType
}

// Read counts the packets of a pcap or pcapng file, to its end. Its error says why
// some or all of the file could not be read, and what came before that is counted.
func Read(file io.Reader, options Options, aggregator *passive.Aggregator) error {
	f := newFlows(options, aggregator)
	err := f.read(bufio.NewReaderSize(file, 256<<10))
	f.end()
	switch in := aggregator.Input(); {
	case err != nil || in.Commands > 0:
	case in.Problem != "":
		err = errors.New(in.Problem)
	case f.tcpPackets == 0:
		err = fmt.Errorf("none of its %d packets is TCP", f.packets)
	case options.Servers != nil:
		err = fmt.Errorf("none of its %d packets has a command for that address: leave the address out to see every server", f.packets)
	default:
		err = fmt.Errorf("none of its %d packets has a Redis command: check the capture's filter, "+
			"and that it has whole packets (tcpdump -s 0)", f.packets)
	}
	if err != nil {
		aggregator.UpdateInput(func(in *snapshot.Input) { in.Problem = err.Error() })
	}
	return err
}

func openPackets(file *bufio.Reader, unpacked bool) (packets packetReader, err error) {
	head, err := file.Peek(4)
	switch {
	case len(head) == 0 && errors.Is(err, io.EOF):
		return nil, errors.New("it is empty")
	case len(head) == 0:
		return nil, err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")) && !unpacked:
		var plain io.Reader
		plain, err = gzip.NewReader(file)
		if err == nil {
			return openPackets(bufio.NewReader(plain), true)
		}
	case bytes.Equal(head, []byte("\n\r\r\n")):
		packets, err = pcapgo.NewNgReader(file, pcapgo.NgReaderOptions{WantMixedLinkType: true})
	default:
		packets, err = pcapgo.NewReader(file)
	}
	if err != nil {
		return nil, fmt.Errorf("it is no pcap or pcapng file, as tcpdump -w writes (%w); text goes to --log", err)
	}
	return packets, nil
}

func (f *flows) read(file *bufio.Reader) error {
	packets, err := openPackets(file, false)
	if err != nil {
		return err
	}
	var (
		d       decoder
		s       segment
		unknown error
	)
	for {
		data, info, err := packets.ZeroCopyReadPacketData()
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) && len(data) > 0:
			return fmt.Errorf("it is cut short, in packet %d", f.packets+1)
		case errors.Is(err, io.EOF):
			return unknown
		case err != nil:
			return fmt.Errorf("packet %d and all after it cannot be read: %w", f.packets+1, err)
		case info.Timestamp.Year() > 2200 || info.Timestamp.Before(time.Unix(0, 0)):
			return fmt.Errorf("packet %d has no usable time", f.packets+1)
		}
		link := packets.LinkType()
		if len(info.AncillaryData) > 0 {
			link, _ = info.AncillaryData[0].(layers.LinkType)
		}
		f.packets++
		if f.packets%256 == 0 {
			f.updateStatus()
		}
		if first, known := firstLayers[link]; !known && unknown == nil {
			unknown = fmt.Errorf("packets of link type %d are left out: only Ethernet, Linux cooked, loopback and raw IP are read", link)
		} else if d.decode(first, data, info.Length-len(data), &s) {
			f.add(&s, info.Timestamp.UnixNano())
		}
	}
}
