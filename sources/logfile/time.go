package logfile

import (
	"errors"
	"strconv"
	"time"
)

// layouts may each have a fraction of a second too. One with no zone is in this machine's.
var layouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05",
	"2006/01/02 15:04:05", "02/Jan/2006:15:04:05 -0700", "02 Jan 2006 15:04:05",
}

// isUsable is for the years 1973 to 2223, so that a number's size tells its unit.
func isUsable(unixSeconds int64) bool { return unixSeconds >= 1e8 && unixSeconds < 8e9 }

// timeParser tries the layout of the line before first.
type timeParser struct{ layout int }

// parse returns Unix nanoseconds, or 0 for no text.
func (p *timeParser) parse(value []byte) (int64, error) {
	if isBlank(value) {
		return 0, nil
	}
	text := string(value)
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
			if seconds := number / perSecond; seconds < 8e9 && isUsable(int64(seconds)) {
				return 1000 * int64(seconds*1e6+0.5), nil
			}
		}
	}
	for range layouts {
		if at, err := time.ParseInLocation(layouts[p.layout], text, time.Local); err == nil && isUsable(at.Unix()) {
			return at.UnixNano(), nil
		}
		p.layout = (p.layout + 1) % len(layouts)
	}
	return 0, errors.New("its time is neither Unix time nor a date such as 2026-01-02T15:04:05Z")
}
