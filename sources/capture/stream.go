package capture

import (
	"bytes"
	"slices"
)

const (
	// A stream gives up on a missing segment once it has buffered maxHeld later ones, or all streams hold maxHeldBytes.
	maxHeld, maxHeldBytes = 256, 16 << 20
	// maxWindow is more bytes than can be in flight. A segment from further off belongs to another stream.
	maxWindow = 64 << 20
)

// receiver takes one direction of a connection, in order.
type receiver interface {
	// receive takes the next bytes. end is the sequence number that follows them.
	receive(data []byte, end uint32)
	// valueLeft returns how many of the next bytes are the rest of a value, which the receiver would only skip.
	valueLeft() int
	// gap reports that the next bytes were not captured.
	gap(bytes int)
}

// stream reassembles one direction of a TCP connection.
type stream struct {
	receiver       receiver
	next           uint32
	started, ended bool
	// held are the segments that came after a missing one, in order.
	held []heldSegment
	// allHeld points to the size of every stream's held segments.
	allHeld *int
}

type heldSegment struct {
	seq  uint32
	data []byte
	cut  int
}

// ahead returns how far a sequence number lies after the next one that is due.
func (s *stream) ahead(seq uint32) int { return int(int32(seq - s.next)) }

func (s *stream) beginAt(seq uint32) {
	s.release(len(s.held))
	s.next, s.started = seq, true
}

func (s *stream) add(seq uint32, data []byte, cut int) {
	if ahead := s.ahead(seq); !s.started || ahead > maxWindow || ahead < -maxWindow {
		s.beginAt(seq)
		s.receiver.gap(s.receiver.valueLeft())
	}
	if s.ahead(seq) <= 0 {
		s.deliver(heldSegment{seq, data, cut})
		s.drain()
		return
	}
	at, _ := slices.BinarySearchFunc(s.held, s.ahead(seq), func(h heldSegment, ahead int) int { return s.ahead(h.seq) - ahead })
	s.held = slices.Insert(s.held, at, heldSegment{seq, bytes.Clone(data), cut})
	*s.allHeld += len(data)
	if len(s.held) > maxHeld || *s.allHeld > maxHeldBytes {
		s.skipTo(s.held[0].seq)
	}
}

// deliver passes a segment to the receiver, without any bytes that a retransmission repeats.
func (s *stream) deliver(h heldSegment) {
	if old := -s.ahead(h.seq); old < len(h.data) {
		s.next += uint32(len(h.data) - old)
		s.receiver.receive(h.data[old:], s.next)
	}
	end := h.seq + uint32(len(h.data)+h.cut)
	if left := s.receiver.valueLeft(); left > 0 && left <= s.ahead(end) {
		// The end of a value was not captured. Supply its last byte, so that the parser stays in step.
		s.next += uint32(left)
		s.receiver.gap(left - 1)
		s.receiver.receive([]byte("\n"), s.next)
	}
	if missing := s.ahead(end); missing > 0 {
		s.next += uint32(missing)
		s.receiver.gap(missing)
	}
}

// drain delivers the held segments that are now due.
func (s *stream) drain() {
	for len(s.held) > 0 && s.ahead(s.held[0].seq) <= 0 {
		s.deliver(s.held[0])
		s.release(1)
	}
}

// release drops the first held segments, and erases them because they may contain passwords.
func (s *stream) release(count int) {
	for _, h := range s.held[:count] {
		*s.allHeld -= len(h.data)
		clear(h.data)
	}
	s.held = slices.Delete(s.held, 0, count)
	if len(s.held) == 0 {
		s.held = nil
	}
}

// acknowledge takes an ACK from the other side. Bytes that it covers and the capture missed will not be sent again,
// so the stream stops waiting for them.
func (s *stream) acknowledge(ack uint32) {
	if !s.started {
		s.beginAt(ack)
	} else if ahead := s.ahead(ack); ahead > 0 && ahead <= maxWindow && (ahead > 1 || !s.ended) {
		s.skipTo(ack)
	}
}

func (s *stream) skipTo(seq uint32) {
	for s.ahead(seq) > 0 {
		hole := s.ahead(seq)
		if len(s.held) > 0 {
			hole = min(hole, s.ahead(s.held[0].seq))
		}
		s.deliver(heldSegment{seq: s.next, cut: hole})
		s.drain()
	}
}

// flush delivers every held segment, without waiting any longer for the missing ones.
func (s *stream) flush() {
	if len(s.held) > 0 {
		s.skipTo(s.held[len(s.held)-1].seq)
	}
}
