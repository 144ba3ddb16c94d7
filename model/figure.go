package model

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// Number is a measurement that may be unknown. Unknown is NaN, so it spreads
// through arithmetic and fails every comparison. In JSON it is null.
type Number float64

// Unknown returns the figure that was not measured.
func Unknown() Number { return Number(math.NaN()) }

// Known reports whether f was measured.
func (f Number) Known() bool { return !math.IsNaN(float64(f)) }

// Or returns f, or fallback if f is unknown.
func (f Number) Or(fallback Number) Number {
	if f.Known() {
		return f
	}
	return fallback
}

// MarshalJSON writes whole numbers from 1000 up, and four digits below that.
func (f Number) MarshalJSON() ([]byte, error) {
	switch v := float64(f); {
	case !f.Known() || math.IsInf(v, 0):
		return []byte("null"), nil
	case math.Abs(v) >= 1000:
		return strconv.AppendFloat(nil, v, 'f', 0, 64), nil
	default:
		return strconv.AppendFloat(nil, v, 'g', 4, 64), nil
	}
}

// UnmarshalJSON reads null as unknown.
func (f *Number) UnmarshalJSON(text []byte) error {
	*f = Unknown()
	return json.Unmarshal(text, (*float64)(f))
}

// ratio is unknown where the division is undefined.
func ratio(part, whole float64) Number {
	if whole <= 0 {
		return Unknown()
	}
	return Number(part / whole)
}

func millis(d time.Duration) Number { return Number(max(d, 0).Seconds() * 1000) }

// duration reads milliseconds. Unknown is none.
func (f Number) duration() time.Duration { return time.Duration(f.Or(0) * Number(time.Millisecond)) }

// OptionalString is a text that may be unknown. Unknown is empty, and null in JSON.
type OptionalString string

// MarshalJSON writes null for the empty word.
func (w OptionalString) MarshalJSON() ([]byte, error) {
	if w == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(w))
}

// RawName is a key's exact bytes. It is never shown, and is base64 in JSON.
type RawName string

// MarshalText writes base64.
func (n RawName) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(n)), nil
}

// UnmarshalText reads base64.
func (n *RawName) UnmarshalText(text []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	*n = RawName(raw)
	return err
}
