package snapshot

import (
	"math"
	"time"
)

// Window is the stretch of time that a snapshot covers.
type Window string

const (
	// Live is the last second.
	Live       Window = "live"
	TenSeconds Window = "10s"
	Minute     Window = "60s"
	// Whole is everything since keyheat began to watch.
	Whole Window = "whole"
)

// Length is how far the window reaches back. That of Whole has no end.
func (w Window) Length() time.Duration {
	switch w {
	case Live:
		return time.Second
	case TenSeconds:
		return 10 * time.Second
	case Minute:
		return time.Minute
	}
	return math.MaxInt64
}

// TrendLength is the number of points in a trend.
const TrendLength = 12

// Trend is a rate in each of the last twelve seconds, oldest first. In the
// longer windows, each point covers five seconds.
type Trend [TrendLength]Number
