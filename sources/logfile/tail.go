package logfile

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// tail reads a file that may grow. It ends when the file has been rotated or truncated, and then has the next one open.
type tail struct {
	*Log
	ctx  context.Context
	next *os.File
}

func (t *tail) Read(p []byte) (int, error) {
	const pollEvery = 50 * time.Millisecond
	for waited := false; t.ctx.Err() == nil; waited = true {
		t.tell()
		n, err := t.file.Read(p)
		if n > 0 && waited && t.next == nil {
			t.arriving = true
			t.ledger.Resume()
		}
		if n > 0 || !errors.Is(err, io.EOF) || !t.Follow || t.next != nil {
			return n, err
		}
		if !t.arriving && !waited {
			if t.matched == 0 && t.unmatched > 0 {
				return 0, t.mismatch()
			}
			// It may be a saved file, which will never grow.
			t.ledger.End()
		}
		time.Sleep(pollEvery)
		// The old file is read once more, for what was written to it meanwhile.
		t.next = t.successor()
	}
	return 0, io.EOF
}

func (t *tail) successor() *os.File {
	old, oldErr := t.file.Stat()
	now, err := os.Stat(t.Path)
	offset, seekErr := t.file.Seek(0, io.SeekCurrent)
	// A writer goes on with the old file until it is told of the new one.
	if errors.Join(oldErr, err, seekErr) != nil || os.SameFile(old, now) && now.Size() >= offset || !os.SameFile(old, now) && now.Size() == 0 {
		return nil
	}
	next, err := os.Open(t.Path)
	if err != nil {
		return nil
	}
	t.arriving = true
	t.ledger.Resume()
	return next
}
