package recording

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/keyheat/keyheat/internal/units"
)

// Writer appends frames to a file, on a goroutine of its own, so that a slow disk holds nothing up.
type Writer struct {
	queue chan Frame
	done  chan struct{}
	// err is why the recording stopped early.
	err error
}

// Create never replaces a file that has something in it. stopped hears why the recording ends early, if it does.
func Create(path string, limit int64, stopped func(why string)) (*Writer, error) {
	const queued = 64
	// Key names are for the owner's eyes.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if stat, err := file.Stat(); err == nil && stat.Mode().IsRegular() && stat.Size() > 0 {
		_ = file.Close()
		return nil, fmt.Errorf("%s exists: choose another name, or remove it", path)
	}
	w := &Writer{queue: make(chan Frame, queued), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		full, err := w.copyTo(file, limit)
		if pathErr, ok := errors.AsType[*fs.PathError](errors.Join(err, file.Close())); ok {
			w.err = fmt.Errorf("the recording in %s stopped early: %w", path, pathErr.Err)
			stopped(fmt.Sprintf("The recording has stopped: %v.", pathErr.Err))
		} else if full {
			stopped(fmt.Sprintf("The recording has stopped at its limit of %s. --record-limit sets that.", units.Bytes(float64(limit))))
		}
	}()
	return w, nil
}

func (w *Writer) copyTo(file *os.File, room int64) (full bool, err error) {
	for frame := range w.queue {
		if room -= int64(len(frame.Line)); room < 0 {
			return true, nil
		}
		if _, err := file.Write(frame.Line); err != nil {
			return false, err
		}
	}
	return false, nil
}

// Add drops the frame if the disk is a minute behind, or the recording has stopped.
func (w *Writer) Add(frame Frame) {
	select {
	case w.queue <- frame:
	default:
	}
}

// Close writes what is queued, and returns any error that has cut the recording short.
func (w *Writer) Close() error {
	close(w.queue)
	select {
	case <-w.done:
		return w.err
	case <-time.After(3 * time.Second):
		return errors.New("the recording lacks its end, since the disk does not answer")
	}
}
