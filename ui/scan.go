package ui

import (
	"slices"
	"strconv"

	"charm.land/lipgloss/v2"

	"github.com/keyheat/keyheat/model/diagnosis"
	"github.com/keyheat/keyheat/model/snapshot"
)

// Scanner scans the LFU counters. The snapshots show how it goes.
type Scanner interface {
	Start()
	Cancel()
}

func (s *screen) scanning() bool {
	return s.snapshot.Scan != nil && s.snapshot.Scan.State == snapshot.Scanning
}

func (s *screen) canScan() bool {
	return s.scanner != nil && !s.inPast() && slices.ContainsFunc(s.snapshot.Nodes, func(n snapshot.Node) bool { return n.HasLFU() })
}

// scanKey opens the page first, so that its warning is seen before a scan starts.
func (s *screen) scanKey() {
	switch {
	case !s.onScanPage:
		s.openPage(s.scanPage)
		s.onScanPage = true
	case !s.canScan():
	case s.scanning():
		s.scanner.Cancel()
	default:
		s.scanner.Start()
	}
}

func (s *screen) scanPage(width int) []string {
	theme, scan := s.theme, s.snapshot.Scan
	lines := []string{theme.Heading.Render("LFU COUNTERS")}
	say := func(text string, style lipgloss.Style) {
		for _, line := range s.wrap(text, width) {
			lines = append(lines, style.Render(line))
		}
	}
	say("An LFU policy keeps a counter from 0 to 255 for each key. It grows with the logarithm of the key's use, and takes hours to fall: it is history, and no rate.", theme.Faint)
	if at := slices.IndexFunc(s.snapshot.Nodes, func(n snapshot.Node) bool { return n.Policy != "" && !n.HasLFU() }); at >= 0 {
		say("\nkeyheat does not switch a policy. You can:", theme.Text)
		lines = append(lines, s.adviceLines("", diagnosis.LFUAdvice(&s.snapshot.Nodes[at]), width)...)
	}
	if warning := diagnosis.ScanWarning(s.snapshot); warning != "" && s.canScan() {
		say("\n"+warning, theme.Warning)
	}
	switch {
	case s.scanner == nil && !s.replaying():
		say("\n--sources does not list lfu, so there is no scan.", theme.Text)
	case s.canScan() && s.scanning():
		say("\nPress f to cancel. The scan goes on if you leave this page.", theme.Accent)
	case s.canScan():
		say("\nPress f to scan every key on every node, as fast as --budget allows.", theme.Accent)
	}
	if scan == nil {
		return lines
	}
	say("\n"+scan.Text(), theme.Text)
	if s.scanning() {
		lines = append(lines, heatBar(theme, snapshot.Number(scan.Scanned)/snapshot.Number(max(scan.Total, 1)), 0, min(width, 60)).render())
	}
	for _, skipped := range scan.Skipped {
		say("Not scanned: "+skipped+".", theme.Warning)
	}
	return append(lines, s.counters(scan.Keys, width)...)
}

func (s *screen) counters(keys []snapshot.LFUCounter, width int) (lines []string) {
	t := newTable(s.theme, width, []column[*snapshot.LFUCounter]{
		plainColumn(s.theme, "KEY", 12, 60, func(c *snapshot.LFUCounter) string { return c.Display() }),
		plainColumn(s.theme, "DB", 2, 0, func(c *snapshot.LFUCounter) string { return strconv.Itoa(c.DB) }),
		plainColumn(s.theme, "NODE", s.labelWidth(), 0, func(c *snapshot.LFUCounter) string { return s.label(c.Node) }),
		plainColumn(s.theme, "COUNTER", 8, 0, func(c *snapshot.LFUCounter) string { return strconv.Itoa(c.Counter) }),
	})
	for i := range keys {
		if i == 0 {
			lines = append(lines, "", t.header("COUNTER"))
		}
		lines = append(lines, t.row(&keys[i], false))
	}
	return lines
}
