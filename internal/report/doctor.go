package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keyheat/keyheat/internal/escape"
	"github.com/keyheat/keyheat/internal/units"
	"github.com/keyheat/keyheat/sources"
)

// Checkups lists each node's checks, and then what they add up to for the user.
func Checkups(checkups []sources.Checkup, user string) string {
	var (
		out    strings.Builder
		grants []string
		seen   int
	)
	for i, c := range checkups {
		if c.SeesKeys {
			seen++
		}
		fmt.Fprintf(&out, "%s  %s", c.Addr, strings.TrimSpace(string(c.Role+"  "+c.Server)))
		if same := slices.IndexFunc(checkups[:i], func(other sources.Checkup) bool { return slices.Equal(other.Checks, c.Checks) }); same >= 0 {
			fmt.Fprintf(&out, "\n  The same as %s.\n\n", checkups[same].Addr)
			continue
		}
		for _, check := range c.Checks {
			out.WriteString(strings.TrimRight(fmt.Sprintf("\n  %-7s %-13s %s", check.Health, check.Name, check.Text), " "))
			for rule := range strings.FieldsSeq(check.ACL) {
				if !slices.Contains(grants, rule) {
					grants = append(grants, rule)
				}
			}
		}
		out.WriteString("\n\n")
	}
	fmt.Fprintf(&out, "Keys can be seen on %d of %s.", seen, units.Of(len(checkups), "node"))
	if seen < len(checkups) {
		out.WriteString(" The tap needs none of these sources: applications report to it.")
	}
	if len(grants) > 0 {
		fmt.Fprintf(&out, "\nTo grant what is denied, run this in redis-cli on each node:\n\n  ACL SETUSER %s %s", escape.Word(cmp.Or(user, "default")), strings.Join(grants, " "))
	}
	return out.String() + "\n"
}
