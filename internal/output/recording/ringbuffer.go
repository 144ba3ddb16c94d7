package recording

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/keyheat/keyheat/model/snapshot"
)

const (
	ringDuration = 10 * time.Minute
	ringBytes    = 8 << 20
)

// RingBuffer holds the last few minutes' frames, compressed. It is safe for concurrent use, and the zero value is ready.
type RingBuffer struct {
	mu         sync.Mutex
	times      []time.Time
	frames     [][]byte
	bytes      int
	compressor *flate.Writer
}

// Add stores a frame, and drops the oldest ones to make room.
func (r *RingBuffer) Add(frame Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// None of these can fail: the level is valid, and the output is memory.
	var compressed bytes.Buffer
	if r.compressor == nil {
		r.compressor, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	r.compressor.Reset(&compressed)
	_, _ = r.compressor.Write(frame.Line)
	_ = r.compressor.Close()

	// If the clock was set back, drop the frames that now lie in the future.
	for len(r.times) > 0 && !frame.Time.After(r.times[len(r.times)-1]) {
		r.drop(len(r.times) - 1)
	}
	r.times = append(r.times, frame.Time)
	r.frames = append(r.frames, bytes.Clone(compressed.Bytes()))
	r.bytes += compressed.Len()
	for len(r.times) > 1 && (r.bytes > ringBytes || frame.Time.Sub(r.times[0]) > ringDuration) {
		r.drop(0)
	}
}

func (r *RingBuffer) drop(at int) {
	r.bytes -= len(r.frames[at])
	r.times = slices.Delete(r.times, at, at+1)
	r.frames = slices.Delete(r.frames, at, at+1)
}

// Times lists the frames' times, oldest first.
func (r *RingBuffer) Times() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.times)
}

// At returns the first frame from that time on, or else the last.
func (r *RingBuffer) At(at time.Time) (*snapshot.Snapshot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.times) == 0 {
		return nil, errors.New("nothing has been seen yet")
	}
	line, err := io.ReadAll(flate.NewReader(bytes.NewReader(r.frames[frameAt(r.times, at)])))
	if err != nil {
		return nil, err
	}
	return decode(line)
}
