package snapshot

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// Number is a measurement that may be unknown. Unknown is NaN, so it spreads
// through arithmetic and fails every comparison: !(n < 1) holds for an unknown
// n, and n >= 1 does not. In JSON it is null.
type Number float64

// Unknown returns the number that was not measured.
func Unknown() Number { return Number(math.NaN()) }

// Ratio returns part/whole, which is unknown unless whole is positive.
func Ratio(part, whole float64) Number {
	if whole <= 0 {
		return Unknown()
	}
	return Number(part / whole)
}

// Millis returns a duration in milliseconds. A negative one is 0.
func Millis(d time.Duration) Number { return Number(max(d, 0).Seconds() * 1000) }

// Duration reads n as milliseconds. An unknown n is 0.
func (n Number) Duration() time.Duration { return time.Duration(n.Or(0) * Number(time.Millisecond)) }

// Known reports whether n was measured.
func (n Number) Known() bool { return !math.IsNaN(float64(n)) }

// Or returns n, or fallback if n is unknown.
func (n Number) Or(fallback Number) Number {
	if n.Known() {
		return n
	}
	return fallback
}

// MarshalJSON writes whole numbers from 1000 up, and four digits below that.
func (n Number) MarshalJSON() ([]byte, error) {
	value := float64(n)
	switch {
	case !n.Known() || math.IsInf(value, 0):
		return []byte("null"), nil
	case math.Abs(value) >= 1000:
		return strconv.AppendFloat(nil, value, 'f', 0, 64), nil
	}
	return strconv.AppendFloat(nil, value, 'g', 4, 64), nil
}

// UnmarshalJSON reads null as unknown.
func (n *Number) UnmarshalJSON(text []byte) error {
	*n = Unknown()
	return json.Unmarshal(text, (*float64)(n))
}

// OptionalString is a text that may be unknown. Unknown is empty, and null in JSON.
type OptionalString string

// MarshalJSON writes null for the empty string.
func (s OptionalString) MarshalJSON() ([]byte, error) {
	if s == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(s))
}
