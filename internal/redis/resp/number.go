// Package resp parses both directions of a Redis connection as an observer sees them.
// It takes bytes as they come, keeps no values, and resynchronises after a gap.
package resp

// number is a length or a count, whose line may arrive in pieces.
type number struct {
	value    int
	negative bool
}

// progress is the outcome of parsing some more bytes.
type progress int

const (
	unfinished progress = iota
	finished
	broken
)

// read continues the number, and returns how many bytes it consumed.
func (n *number) read(data []byte) (int, progress) {
	const most = 1 << 30
	for at, b := range data {
		switch {
		case b-'0' <= 9 && n.value < most:
			n.value = 10*n.value + int(b-'0')
		case b == '\n':
			return at + 1, finished
		case b == '-' && n.value == 0:
			n.negative = true
		case b != '\r':
			return at, broken
		}
	}
	return len(data), unfinished
}
