package logfile

import (
	"errors"
	"strconv"
	"time"
)

// layouts are the accepted date formats. Each may also have a fraction of a second. A time with no zone is local.
var layouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00",
	"2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05",
	"2006/01/02 15:04:05", "02/Jan/2006:15:04:05 -0700", "02 Jan 2006 15:04:05",
}

// isPlausibleTime accepts the years 1973 to 2223, a range narrow enough for a Unix time's size to tell its unit.
func isPlausibleTime(unixSeconds int64) bool { return unixSeconds >= 1e8 && unixSeconds < 8e9 }

// timeParser reads timestamps. It first tries the layout that matched the line before.
type timeParser struct{ layout int }

// parse returns Unix nanoseconds, or 0 for no text.
func (p *timeParser) parse(value []byte) (int64, error) {
	if isBlank(value) {
		return 0, nil
	}
	text := string(value)
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
			if seconds := number / perSecond; seconds < 8e9 && isPlausibleTime(int64(seconds)) {
				return 1000 * int64(seconds*1e6+0.5), nil
			}
		}
	}
	for range layouts {
		if at, err := time.ParseInLocation(layouts[p.layout], text, time.Local); err == nil && isPlausibleTime(at.Unix()) {
			return at.UnixNano(), nil
		}
		p.layout = (p.layout + 1) % len(layouts)
	}
	return 0, errors.New("its time is neither Unix time nor a date such as 2026-01-02T15:04:05Z")
}
