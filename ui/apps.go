package ui

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model/snapshot"
)

func (s *screen) appsPage(width int) []string {
	lines := []string{s.theme.Heading.Render("APPLICATIONS")}
	tap := s.snapshot.Tap
	if tap == nil {
		return append(lines, s.wrap("There is no tap. With --tap pubsub, keyheat asks the applications that use its library for their counts.", width)...)
	}
	lines = append(lines, s.wrap("The tap at "+tap.Text(), width)...)
	if len(tap.Instances) == 0 {
		return lines
	}
	t := newTable(s.theme, width, s.senderColumns())
	lines = append(lines, "", t.header("-"))
	told := map[string]bool{}
	for i := range tap.Instances {
		sender := &tap.Instances[i]
		lines = append(lines, t.row(sender, false))
		// An app's instances mostly have the same problems.
		for _, problem := range sender.Problems {
			if !told[sender.App+problem] {
				told[sender.App+problem] = true
				for _, line := range s.wrap(problem, width-4) {
					lines = append(lines, "    "+s.theme.Warning.Render(line))
				}
			}
		}
	}
	return lines
}

func (s *screen) senderColumns() []column[*snapshot.Instance] {
	text := func(title string, width, grows, optional int, text func(*snapshot.Instance) string) column[*snapshot.Instance] {
		return column[*snapshot.Instance]{title: title, width: width, grows: grows, left: grows > 0, optional: optional, cell: func(sender *snapshot.Instance, width int) cell {
			style := s.theme.Text
			if sender.Silent {
				style = s.theme.Faint
			}
			return styled(shortened(s.theme, text(sender), width), style)
		}}
	}
	return []column[*snapshot.Instance]{
		text("INSTANCE", 16, 40, 0, func(s *snapshot.Instance) string { return s.App + "/" + s.Name }),
		text("OPS/S", 6, 0, 0, func(s *snapshot.Instance) string { return units.Count(s.Ops) }),
		text("LOCAL", 6, 0, 0, func(s *snapshot.Instance) string { return units.Count(s.Local) }),
		text("DROPPED", 7, 0, 3, func(s *snapshot.Instance) string { return units.Count(float64(s.Dropped)) }),
		text("AGE", 5, 0, 2, func(s *snapshot.Instance) string { return units.Millis(s.AgeMs) }),
		text("RULES", 5, 0, 1, func(s *snapshot.Instance) string { return strconv.Itoa(len(s.Rules)) }),
		text("ACCEPTS", 32, 50, 4, func(s *snapshot.Instance) string { return cmp.Or(strings.Join(s.Accepts, " "), "no rules") }),
	}
}
