package logfile

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// tail reads a file that may grow. It returns EOF once the file has been rotated or truncated, with the new file open in next.
type tail struct {
	*Log
	ctx  context.Context
	next *os.File
}

func (t *tail) Read(p []byte) (int, error) {
	const pollEvery = 50 * time.Millisecond
	for waited := false; t.ctx.Err() == nil; waited = true {
		t.updateStatus()
		n, err := t.file.Read(p)
		if n > 0 && waited && t.next == nil {
			t.realTime = true
			t.aggregator.Resume()
		}
		if n > 0 || !errors.Is(err, io.EOF) || !t.Follow || t.next != nil {
			return n, err
		}
		if !t.realTime && !waited {
			if t.matched == 0 && t.unmatched > 0 {
				return 0, t.noMatchError()
			}
			// Show what has been read, since this may be a saved file that will never grow.
			t.aggregator.End()
		}
		time.Sleep(pollEvery)
		// The old file is read once more, for what was written to it meanwhile.
		t.next = t.openReplacement()
	}
	return 0, io.EOF
}

// openReplacement opens the file that is now at the log's path, if the log has been rotated or truncated, and else returns nil.
func (t *tail) openReplacement() *os.File {
	old, oldErr := t.file.Stat()
	now, err := os.Stat(t.Path)
	offset, seekErr := t.file.Seek(0, io.SeekCurrent)
	if errors.Join(oldErr, err, seekErr) != nil {
		return nil
	}
	same := os.SameFile(old, now)
	truncated := same && now.Size() < offset
	// While the new file is empty, the writer may still be using the old one.
	rotated := !same && now.Size() > 0
	if !truncated && !rotated {
		return nil
	}
	next, err := os.Open(t.Path)
	if err != nil {
		return nil
	}
	t.realTime = true
	t.aggregator.Resume()
	return next
}
