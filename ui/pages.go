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
	for _, b := range s.bindings() {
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
	entry("LOCAL", "commands a second that applications answer themselves, merge or shed")
	entry("FOLLOW", "the instances that follow a rule, of those that listen for rules")
	entry("cost", "the most CPU that keyheat takes from any node, over the last minute")
	entry("CPU", "of a key: the share of a core that its commands take, their network traffic aside")
	entry("~", "worked out from other figures, since no source here measures it")
	entry("?", "not known, which is never shown as zero")
	return lines
}
