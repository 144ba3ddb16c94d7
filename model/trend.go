package model

import (
	"time"

	"github.com/keyheat/keyheat/internal/base/clock"
	"github.com/keyheat/keyheat/model/snapshot"
)

// trendStep is the time that one point of a window's trends covers.
func trendStep(window snapshot.Window, watched time.Duration) time.Duration {
	if window == snapshot.Minute || window == snapshot.Whole && watched > snapshot.TrendLength*fineCell {
		return coarseCell
	}
	return fineCell
}

// trendCells holds the buckets behind each point of a trend.
type trendCells [snapshot.TrendLength]windowBuckets

func (h history) trendCells(q *query) (cells trendCells) {
	watched := q.now.Sub(q.start)
	step := trendStep(q.window, watched)
	// The newest cell is the one that the newest bucket should be in.
	first := int((watched-clock.Tick)/step) - snapshot.TrendLength + 1
	for _, b := range h {
		if cell := b.cell(q.start, step); cell >= max(first, 0) {
			point := min(cell-first, snapshot.TrendLength-1)
			cells[point] = append(cells[point], weightedBucket{b, 1})
		}
	}
	return cells
}

func (cells trendCells) nodeTrend() (trend snapshot.Trend) {
	for point, cell := range cells {
		usage := cell.usage()
		trend[point] = usage.perSecond(usage.Ops)
	}
	return trend
}

// setKeyTrends gives each estimate the trend of its key's counts.
func (cells trendCells) setKeyTrends(keys []estimate) {
	positions := make(map[uint64]int, len(keys))
	for i := range keys {
		positions[keys[i].id] = i
	}
	for point, cell := range cells {
		usage, total := cell.usage(), cell.sample()
		met, _ := metOps(&total, &usage)
		// opsPerWeight is unknown where there was traffic but no sample, and so is each key's point then.
		opsPerWeight := snapshot.Ratio(met, total.ops) / snapshot.Number(usage.Seconds)
		if usage.Seconds > 0 && usage.Ops < 1 && total.ops < 1 {
			opsPerWeight = 0
		}
		for i := range keys {
			keys[i].Trend[point] = 0 * opsPerWeight
		}
		for _, b := range cell {
			for i := range b.keys {
				if position, listed := positions[b.keys[i].id]; listed {
					keys[position].Trend[point] += snapshot.Number(b.keys[i].served()) * opsPerWeight
				}
			}
		}
	}
}
