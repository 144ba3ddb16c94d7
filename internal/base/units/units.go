// Package units writes figures briefly. An unknown figure (NaN) is written "?".
package units

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Unknown stands for a figure that could not be measured.
const Unknown = "?"

// Count writes 950, 83.8k or 1.25M.
func Count[F ~float64](n F) string {
	switch {
	case math.IsNaN(float64(n)):
		return Unknown
	case n > 0 && n < 0.5:
		return "<1"
	case n < 999.5:
		return fmt.Sprintf("%.0f", n)
	case n < 999_950:
		return fmt.Sprintf("%.1fk", n/1e3)
	case n < 99_995_000:
		return fmt.Sprintf("%.2fM", n/1e6)
	}
	return fmt.Sprintf("%.0fM", n/1e6)
}

// Bytes writes 612B, 4.2kB or 61MB, in powers of 1000.
func Bytes[F ~float64](n F) string {
	if math.IsNaN(float64(n)) {
		return Unknown
	}
	names := []string{"B", "kB", "MB", "GB", "TB"}
	step := 0
	for n >= 999.5 && step < len(names)-1 {
		n /= 1000
		step++
	}
	if step > 0 && n < 9.95 {
		return fmt.Sprintf("%.1f%s", n, names[step])
	}
	return fmt.Sprintf("%.0f%s", n, names[step])
}

// Bandwidth writes bytes per second.
func Bandwidth[F ~float64](n F) string {
	if math.IsNaN(float64(n)) {
		return Unknown
	}
	return Bytes(n) + "/s"
}

// Percent writes a fraction of one as 71%, 0.4% or <0.1%.
func Percent[F ~float64](fraction F) string {
	switch {
	case math.IsNaN(float64(fraction)):
		return Unknown
	case fraction > 0 && fraction < 0.0005:
		return "<0.1%"
	case fraction > 0 && fraction < 0.0095:
		return fmt.Sprintf("%.1f%%", fraction*100)
	}
	return fmt.Sprintf("%.0f%%", fraction*100)
}

// FinePercent is Percent with a decimal up to 10%, for a figure held to a small limit.
func FinePercent[F ~float64](fraction F) string {
	if fraction >= 0.0095 && fraction < 0.0995 {
		return fmt.Sprintf("%.1f%%", fraction*100)
	}
	return Percent(fraction)
}

// Margin writes a relative error as Percent does, in at most four characters.
func Margin[F ~float64](fraction F) string {
	if fraction >= 0.995 {
		return ">99%"
	}
	return Percent(max(fraction, 0.001))
}

// Times writes a ratio as 5.5x, 40x or >99x.
func Times[F ~float64](ratio F) string {
	switch {
	case math.IsNaN(float64(ratio)):
		return Unknown
	case ratio < 9.95:
		return fmt.Sprintf("%.1fx", ratio)
	case ratio < 99.5:
		return fmt.Sprintf("%.0fx", ratio)
	}
	return ">99x"
}

// Millis writes milliseconds as 0.2ms, 120ms, 4.1s, 41s, 12m, 5h or 3d.
func Millis[F ~float64](ms F) string {
	const second, minute, hour, day = 1e3, 60e3, 3600e3, 86400e3
	switch {
	case math.IsNaN(float64(ms)):
		return Unknown
	case ms > 0 && ms < 9.95:
		return fmt.Sprintf("%.1fms", ms)
	case ms < 999.5:
		return fmt.Sprintf("%.0fms", ms)
	case ms < 9950:
		return fmt.Sprintf("%.1fs", ms/second)
	case ms < 2*minute:
		return fmt.Sprintf("%.0fs", ms/second)
	case ms < 2*hour:
		return fmt.Sprintf("%.0fm", ms/minute)
	case ms < 2*day:
		return fmt.Sprintf("%.0fh", ms/hour)
	}
	return fmt.Sprintf("%.0fd", ms/day)
}

// Exact writes d in full, as a user would type it: 2s, 15m or 1h30m.
func Exact(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Of writes a count with its noun, as 1 key, 3 keys or 3 copies.
func Of(count int, noun string) string {
	if stem, endsInY := strings.CutSuffix(noun, "py"); count != 1 && endsInY {
		noun = stem + "pies"
	} else if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

// Duration writes d as Millis does.
func Duration(d time.Duration) string { return Millis(d.Seconds() * 1000) }
