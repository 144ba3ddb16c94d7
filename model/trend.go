package model

import "time"

// TrendLength is the number of points in a trend.
const TrendLength = 12

// Trend is a rate in each of the last twelve seconds, oldest first, or for the
// longer windows in each five seconds of the last minute.
type Trend [TrendLength]Number

// trendStep is the time that one point of the window's trends covers.
func (w Window) trendStep(watched time.Duration) time.Duration {
	if w == Minute || w == Whole && watched > TrendLength*fineCell {
		return coarseCell
	}
	return fineCell
}

// trendCells holds the slices behind each point of a trend.
type trendCells [TrendLength]span

func (h history) trendCells(now, start time.Time, window Window) (cells trendCells) {
	step := window.trendStep(now.Sub(start))
	// The newest cell is the one that the newest slice should be in.
	first := int((now.Sub(start)-Tick)/step) - TrendLength + 1
	for _, s := range h {
		if at := s.cell(start, step) - first; at >= 0 && s.cell(start, step) >= 0 {
			at = min(at, TrendLength-1)
			cells[at] = append(cells[at], part{s, 1, 1})
		}
	}
	return cells
}

func (cells trendCells) nodeTrend() (trend Trend) {
	for at, cell := range cells {
		usage := cell.usage()
		trend[at] = ratio(usage.Ops, usage.Seconds)
	}
	return trend
}

func (cells trendCells) keyTrends(keys []*keyCount) []Trend {
	trends := make([]Trend, len(keys))
	rows := make(map[uint64]int, len(keys))
	for row, key := range keys {
		rows[key.id] = row
	}
	for at, cell := range cells {
		usage := cell.usage()
		// perWeight is unknown where there was traffic but no sample.
		perWeight := min(ratio(usage.Ops, cell.sample().ops), maxStretch) / Number(usage.Seconds)
		if usage.Seconds > 0 && usage.Ops < 1 && cell.sample().ops < 1 {
			perWeight = 0
		}
		for row := range trends {
			trends[row][at] = 0 * perWeight
		}
		for _, p := range cell {
			for i := range p.keys {
				if row, ok := rows[p.keys[i].id]; ok {
					trends[row][at] += Number(p.keys[i].served()) * perWeight
				}
			}
		}
	}
	return trends
}
