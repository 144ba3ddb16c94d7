package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/keyheat/keyheat/model/snapshot"
)

const findingLabelWidth = 10

// findingsPage gives each kind of finding in full once, and for the selected key.
func (s *screen) findingsPage(width int) []string {
	var (
		lines []string
		told  []snapshot.Kind
	)
	for i := range s.snapshot.Findings {
		f := &s.snapshot.Findings[i]
		label := string(f.Severity)
		for _, line := range s.wrap(f.Text, width-findingLabelWidth) {
			lines, label = append(lines, s.severityStyle(f.Severity).Render(padded(label, findingLabelWidth))+s.theme.Strong.Render(line)), ""
		}
		if !slices.Contains(told, f.Kind) || s.isSelected(f) {
			told, lines = append(told, f.Kind), append(append(lines, s.explanation(f, width)...), "")
		}
	}
	for i := range s.snapshot.Rules {
		if text := s.snapshot.Rules[i].ProblemText(); text != "" {
			lines = append(lines, s.labelled(findingLabelWidth, width, field{"remedy", text})...)
		}
	}
	if len(lines) == 0 {
		lines = append(lines, "There is no finding.", "")
	}
	if len(s.snapshot.Degradations) > 0 {
		lines = append(lines, s.theme.Heading.Render("LIMITS"))
	}
	for _, limit := range s.snapshot.Degradations {
		lines = append(lines, s.wrap(limit.Text(), width)...)
	}
	return lines
}

func (s *screen) isSelected(f *snapshot.Finding) bool {
	row := s.selectedRow()
	return f.Key != nil && row != nil && f.SameKey(row.Original())
}

// explanation has the remedies before the evidence, so that they are in view on a small screen.
func (s *screen) explanation(f *snapshot.Finding, width int) (lines []string) {
	section := func(label string, texts []string) {
		for _, text := range texts {
			lines, label = append(lines, s.labelled(findingLabelWidth, width, field{label, text})...), ""
		}
	}
	section("note", f.Notes[:min(len(f.Notes), 1)])
	for i, a := range f.Advice {
		label := s.theme.Faint.Render(fmt.Sprintf("%d. ", i+1))
		if key := s.keyFor(f, a); key != "" {
			label += s.theme.Accent.Bold(true).Render("[" + key + "]")
		}
		lines = append(lines, s.adviceLines(label, a, width)...)
	}
	section("evidence", f.Evidence)
	section("note", f.Notes[min(len(f.Notes), 1):])
	return lines
}

// keyFor is the key that carries the advice out, as the cursor stands.
func (s *screen) keyFor(f *snapshot.Finding, a snapshot.Advice) string {
	if a.Action == snapshot.OptionalString(snapshot.LFU) && s.scanner != nil {
		return "f"
	}
	at := slices.IndexFunc(remedyKeys, func(r remedyKey) bool { return snapshot.OptionalString(r.action) == a.Action })
	if at < 0 || !s.canAct() || !s.isSelected(f) {
		return ""
	}
	return remedyKeys[at].key
}

func (s *screen) adviceLines(label string, a snapshot.Advice, width int) (lines []string) {
	indent, room := padded("", findingLabelWidth), width-findingLabelWidth
	for _, line := range s.wrap(a.Text, room) {
		lines, label = append(lines, padded(label, findingLabelWidth)+line), ""
	}
	for _, line := range s.wrap("Cost: "+a.Cost, room) {
		lines = append(lines, indent+s.theme.Faint.Render(line))
	}
	for _, command := range a.Commands {
		for _, line := range shellLines(legible(s.theme, command), room) {
			lines = append(lines, indent+s.theme.Accent.Render(line))
		}
	}
	return lines
}

// shellLines breaks a command so that it can still be copied from the screen.
func shellLines(command string, width int) []string {
	lines := []string{""}
	for word := range strings.FieldsSeq(command) {
		last := &lines[len(lines)-1]
		if *last != "" && ansi.StringWidth(*last+word)+len(` \`) > width {
			*last += `\`
			lines = append(lines, "  "+word+" ")
		} else {
			*last += word + " "
		}
	}
	return lines
}
