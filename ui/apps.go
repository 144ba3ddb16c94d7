package ui

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/keyheat/keyheat/internal/base/units"
	"github.com/keyheat/keyheat/model"
)

func (s *screen) appsPage(width int) []string {
	lines := []string{s.theme.Heading.Render("APPLICATIONS")}
	tap := s.snapshot.Tap
	if tap == nil {
		return append(lines, s.wrap("There is no tap. With --tap pubsub, keyheat asks the applications that use its library for their counts.", width)...)
	}
	lines = append(lines, s.wrap("The tap at "+tap.Text(), width)...)
	if len(tap.Senders) == 0 {
		return lines
	}
	t := newTable(s.theme, width, s.senderColumns())
	lines = append(lines, "", t.header("-"))
	told := map[string]bool{}
	for i := range tap.Senders {
		sender := &tap.Senders[i]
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

func (s *screen) senderColumns() []column[*model.Sender] {
	text := func(title string, width, grows, optional int, text func(*model.Sender) string) column[*model.Sender] {
		return column[*model.Sender]{title: title, width: width, grows: grows, left: grows > 0, optional: optional, cell: func(sender *model.Sender, width int) cell {
			style := s.theme.Text
			if sender.Silent {
				style = s.theme.Faint
			}
			return styled(shortened(s.theme, text(sender), width), style)
		}}
	}
	return []column[*model.Sender]{
		text("INSTANCE", 16, 40, 0, func(s *model.Sender) string { return s.App + "/" + s.Instance }),
		text("OPS/S", 6, 0, 0, func(s *model.Sender) string { return units.Count(s.Ops) }),
		text("LOCAL", 6, 0, 0, func(s *model.Sender) string { return units.Count(s.Local) }),
		text("DROPPED", 7, 0, 3, func(s *model.Sender) string { return units.Count(float64(s.Dropped)) }),
		text("AGE", 5, 0, 2, func(s *model.Sender) string { return units.Millis(s.AgeMs) }),
		text("RULES", 5, 0, 1, func(s *model.Sender) string { return strconv.Itoa(len(s.Rules)) }),
		text("ACCEPTS", 32, 50, 4, func(s *model.Sender) string { return cmp.Or(strings.Join(s.Accepts, " "), "no rules") }),
	}
}
