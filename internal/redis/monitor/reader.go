package monitor

import (
	"bufio"
	"bytes"
	"errors"
)

// maxLine is how much of a line is kept. The rest is read and dropped.
const maxLine = 1 << 20

// Reader reads lines of any length in bounded memory.
type Reader struct {
	*bufio.Reader
	long []byte
}

// Line returns the next line without its line break, and how many bytes were cut from it. The text is valid until the next read.
func (r *Reader) Line() (text []byte, cut int, err error) {
	text, err = r.ReadSlice('\n')
	if err != nil && errors.Is(err, bufio.ErrBufferFull) {
		r.long = append(r.long[:0], text...)
		for errors.Is(err, bufio.ErrBufferFull) {
			text, err = r.ReadSlice('\n')
			kept := min(len(text), maxLine-len(r.long))
			r.long = append(r.long, text[:kept]...)
			cut += len(text) - kept
		}
		text = r.long
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r")), cut, err
}
