package ui

import (
	"strings"
)

// helpPage is built from the bindings, so it cannot fall behind them.
func (s *screen) helpPage(width int) []string {
	const keyWidth = 9
	lines := []string{s.theme.Heading.Render("KEYS")}
	entry := func(name, meaning string) {
		for _, line := range s.wrap(meaning, width-keyWidth) {
			lines = append(lines, s.theme.Accent.Render(padded(name, keyWidth))+line)
			name = ""
		}
	}
	for _, b := range bindings() {
		if b.Help().Desc != "" {
			entry(b.Help().Key, b.Help().Desc)
		}
	}
	lines = append(lines, "", s.theme.Heading.Render("READING THE SCREEN"))
	g := s.theme.Glyphs
	entry("HEAT", "a node's CPU, or its load beside its peers', whichever is more")
	entry(strings.Repeat(g.Part, 3), "the selected key's share of its node")
	entry("SKEW", "a node's ops, CPU or bandwidth over the median of its peers'")
	entry(g.PlusMinus, "the rate's 95% margin of error; a longer window narrows it")
	entry("SHARE", "the part of the node's commands that touch the key")
	entry("LOCAL", "reads a second that applications answer themselves, or shed")
	entry("FOLLOW", "the instances that follow a rule, of those that listen for rules")
	entry("cost", "the most CPU that keyheat takes from any node, over the last minute")
	entry("?", "not known, which is never shown as zero")
	return lines
}

func (s *screen) findingsPage(width int) []string {
	const labelWidth = 10
	lines := []string{s.theme.Heading.Render("FINDINGS")}
	for _, f := range s.snapshot.Findings {
		label := string(f.Severity)
		for _, line := range s.wrap(f.Text, width-labelWidth) {
			lines = append(lines, s.severityStyle(f.Severity).Render(padded(label, labelWidth))+line)
			label = ""
		}
	}
	for i := range s.snapshot.Mitigations {
		if text := s.snapshot.Mitigations[i].ProblemText(); text != "" {
			lines = append(lines, s.labelled(labelWidth, width, field{"remedy", text})...)
		}
	}
	if len(lines) == 1 {
		lines = append(lines, "None.")
	}
	if len(s.snapshot.Limits) > 0 {
		lines = append(lines, "", s.theme.Heading.Render("LIMITS"))
	}
	for _, limit := range s.snapshot.Limits {
		lines = append(lines, s.wrap(limit.Text(), width)...)
	}
	return lines
}
