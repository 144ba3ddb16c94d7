// Package resp follows the two directions of a Redis connection from the outside.
// It takes bytes as they come, keeps no value, and finds its place again after a gap.
package resp

// number is a length or a count, whose line may arrive in pieces.
type number struct {
	value    int
	negative bool
}

// progress is what reading on has come to.
type progress int

const (
	unfinished progress = iota
	finished
	broken
)

// read returns how many bytes it took.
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
