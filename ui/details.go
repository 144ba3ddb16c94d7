package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

// field is one labelled line of the details.
type field struct{ label, text string }

// details describes what is under the cursor.
func (s *screen) details(width int) []string {
	if node := s.snapshot.Node(s.nodes.addr); node != nil && s.focus == onNodes {
		return s.nodeDetails(node, width)
	}
	if s.focus == onMitigations {
		return s.mitigationDetails(s.mitigations.selected(), width)
	}
	if g := s.groups.selected(); g != nil {
		return s.groupDetails(g, width)
	}
	if row := s.board.selected(); row != nil && s.groups.view == nil {
		return s.keyDetails(row, width)
	}
	return []string{s.theme.Faint.Render("Nothing is selected.")}
}

func (s *screen) keyDetails(r *snapshot.Row, width int) []string {
	const mostNameLines = 4
	var lines []string
	for _, line := range s.wrap(shortened(s.theme, r.Display(), (mostNameLines-1)*width), width) {
		lines = append(lines, s.theme.Strong.Render(line))
	}
	where := field{"where", fmt.Sprintf("db %d on %s", r.DB, r.Node)}
	if r.Slot != nil {
		where.text += fmt.Sprint(", slot ", *r.Slot)
	}
	if r.CopyOf != nil {
		where.text += ", a copy or part of " + r.CopyOf.Short(120)
	}
	if m := s.snapshot.RuleFor(r); m != nil {
		lines = append(lines, s.fields(width, field{"rule", fmt.Sprintf("%s, %s: %s", m.Kind, m.Terms, m.EffectText())})...)
	}
	if !r.Ops.Known() {
		return append(lines, s.fields(width, where, field{"rate", "not among the keys seen in this window"})...)
	}
	mix := fmt.Sprintf("%s reads/s, %s writes/s", units.Count(r.Reads), units.Count(r.Writes))
	if r.ScriptFraction > 0 {
		mix += ", " + units.Percent(r.ScriptFraction) + " in scripts"
	}
	if r.MissFraction > 0 {
		mix += ", " + units.Percent(r.MissFraction) + " misses"
	}
	rate := fmt.Sprintf("%s ops/s (%s to %s)", r.OpsText(), units.Count(r.OpsLow), units.Count(r.OpsHigh))
	if r.OpsLow == r.OpsHigh {
		rate = units.Count(r.Ops) + " ops/s, counted"
	}
	lines = append(lines, s.fields(width, where, field{"rate", rate})...)
	if r.Demand() > r.Ops {
		lines = append(lines, s.fields(width, field{"spared", fmt.Sprintf("%s/s answered or merged locally, %s/s shed", units.Count(r.Local), units.Count(r.Shed))})...)
	}
	lines = append(lines, s.fields(width,
		field{"share", units.Percent(r.Share) + " of the node's commands"},
		field{"mix", mix},
		field{"load", r.BandwidthText() + ", " + r.CPUText() + " of a core"},
		field{"value", r.ValueText()},
		field{"source", fmt.Sprintf("%s, %s old", r.Source, units.Millis(r.AgeMs))},
	)...)

	if replies := r.RepliesText(); replies != "" {
		lines = append(lines, s.fields(width, field{"replies", replies})...)
	}
	if r.LFU.Known() {
		lines = append(lines, s.fields(width, field{"LFU", fmt.Sprintf("%.0f of 255: history, and no rate", r.LFU)})...)
	}
	lines = append(lines, s.logLines(r.Log, width)...)

	clients := "CLIENTS"
	if r.DistinctClients.Known() {
		clients += ", " + units.Count(r.DistinctClients) + " connections seen"
	}
	lists := []partList{{"COMMANDS", r.Commands}}
	if len(r.Scripts) > 0 {
		lists = append(lists, partList{"SCRIPTS", r.Scripts})
	}
	if len(r.Instances) > 0 {
		lists = append(lists, partList{"INSTANCES", r.Instances})
	}
	if len(r.Apps) > 1 {
		lists = append(lists, partList{"APPS", r.Apps})
	}
	if len(r.Callers) > 0 || len(r.Instances) == 0 {
		lists = append(lists, partList{clients, r.Callers})
	}
	return slices.Concat(lines, s.chart(r.Trend, width), s.partLists(lists, width))
}

func (s *screen) logLines(entries []snapshot.LogSummary, width int) (lines []string) {
	label := "log"
	for _, entry := range entries {
		lines, label = append(lines, s.fields(width, field{label, entry.Text()})...), ""
	}
	return lines
}

type partList struct {
	title string
	parts []snapshot.NamedShare
}

// partLists sets the lists in two columns if there is room.
func (s *screen) partLists(lists []partList, width int) (lines []string) {
	const twoColumnsFrom = 70
	if width < twoColumnsFrom {
		for _, list := range lists {
			lines = append(lines, s.parts(list, width)...)
		}
		return lines
	}
	half := min(width/2, 50)
	for pair := range slices.Chunk(lists, 2) {
		left, right := s.parts(pair[0], half-3), []string(nil)
		if len(pair) > 1 {
			right = s.parts(pair[1], half)
		}
		height := max(len(left), len(right))
		left, right = filled(left, height), filled(right, height)
		for i := range height {
			lines = append(lines, padded(left[i], half)+right[i])
		}
	}
	return lines
}

func (s *screen) nodeDetails(n *snapshot.Node, width int) []string {
	memory := units.Bytes(n.Memory)
	if n.MaxMemory > 0 {
		memory += " of " + units.Bytes(n.MaxMemory)
	}
	if n.Policy != "" {
		memory += ", " + string(n.Policy)
	}
	sources := snapshot.SourcesText(n.Sources)
	if n.SampledPerSec.Known() {
		sources += ", " + units.Count(n.SampledPerSec) + " commands/s sampled"
	}
	fields := []field{
		{"server", cmp.Or(strings.TrimSpace(string(n.Server+" "+n.Role)), units.Unknown)},
		{"state", cmp.Or(n.Problem, "up, answers in "+units.Millis(n.LatencyMs))},
		{"load", fmt.Sprintf("%s ops/s, %s CPU", units.Count(n.Ops), units.Percent(n.CPU))},
		{"net", fmt.Sprintf("%s in, %s out", units.Bandwidth(n.NetIn), units.Bandwidth(n.NetOut))},
		{"skew", fmt.Sprintf("%s ops, %s CPU, %s net", units.Times(n.Skew.Ops), units.Times(n.Skew.CPU), units.Times(n.Skew.Bandwidth))},
		{"clients", fmt.Sprintf("%s of %s, %s blocked, %s new/s", units.Count(n.Clients), units.Count(n.MaxClients), units.Count(n.BlockedClients), units.Count(n.NewClients))},
		{"errors", cmp.Or(snapshot.RatesText(n.Errors), units.Count(n.ErrorRate)+"/s")},
		{"memory", memory},
		{"keys", fmt.Sprintf("%s seen, %s hits", units.Count(n.DistinctKeys), units.Percent(n.HitRate))},
		{"sources", cmp.Or(n.Blind, sources)},
		{"cost", units.FinePercent(n.Cost) + " of a core"},
	}
	if n.TapCoverage.Known() {
		fields = append(fields, field{"tap", "covers " + units.Percent(n.TapCoverage) + " of its commands"})
	}
	if in := s.snapshot.Input; in != nil {
		fields = append(fields, field{string(in.Source), "covers " + units.Percent(n.InputCoverage) + " of its commands. " + in.Text()})
	}
	if r := n.Replication; r != nil {
		fields = append(fields,
			field{"follows", fmt.Sprintf("%s, %s writes/s", cmp.Or(string(r.Primary), units.Unknown), units.Count(r.Ops))},
			field{"lag", n.LagText() + ", " + units.Bytes(r.LagBytes)})
	}
	return slices.Concat([]string{s.theme.Strong.Render(shortened(s.theme, n.Addr, width))}, s.fields(width, fields...), s.logLines(n.Log, width),
		s.chart(n.Trend, width), s.commandLines(n.Commands, width))
}

func (s *screen) commandLines(commands []snapshot.Rate, width int) (lines []string) {
	t := newTable(s.theme, width, []column[snapshot.Rate]{
		plainColumn(s.theme, "COMMAND", 8, 20, func(r snapshot.Rate) string { return r.Name }),
		plainColumn(s.theme, "CALLS/S", 7, 0, func(r snapshot.Rate) string { return units.Count(r.PerSec) }),
		plainColumn(s.theme, "CPU", 5, 0, func(r snapshot.Rate) string { return units.Percent(r.CPU) }),
	})
	for i, command := range commands {
		if i == 0 {
			lines = append(lines, "", t.header("-"))
		}
		lines = append(lines, t.row(command, false))
	}
	return lines
}

func (s *screen) fields(width int, fields ...field) []string { return s.labelled(8, width, fields...) }

func (s *screen) labelled(labelWidth, width int, fields ...field) (lines []string) {
	for _, f := range fields {
		for _, line := range s.wrap(f.text, width-labelWidth) {
			lines = append(lines, s.theme.Faint.Render(padded(f.label, labelWidth))+line)
			f.label = ""
		}
	}
	return lines
}

func (s *screen) chart(trend snapshot.Trend, width int) []string {
	const height, widestPoint = 3, 5
	top := peak(trend[:])
	span := units.Millis(s.snapshot.TrendStepMs * snapshot.TrendLength)
	lines := []string{"", s.theme.Heading.Render("LAST "+span) + s.theme.Faint.Render(", peak "+units.Count(top)+" ops/s")}
	for row := height - 1; row >= 0; row-- {
		text := chartRow(s.theme, trend[:], top, row, height, min(width/len(trend), widestPoint))
		lines = append(lines, s.theme.Heat(float64(row+1)/height).Render(text))
	}
	return lines
}

func (s *screen) parts(list partList, width int) []string {
	const shareWidth = 6
	nameWidth := min(width/2, 24)
	lines := []string{"", s.theme.Heading.Render(list.title)}
	for _, part := range list.parts {
		bar := heatBar(s.theme, part.Share, 0, width-nameWidth-shareWidth)
		lines = append(lines, padded(shortened(s.theme, part.Name, nameWidth-1), nameWidth)+
			bar.render()+fmt.Sprintf("%*s", shareWidth, units.Percent(part.Share)))
	}
	if len(list.parts) == 0 {
		lines = append(lines, s.theme.Faint.Render("not known yet"))
	}
	return lines
}
