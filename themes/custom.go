package themes

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// customName names the user's own theme.
const customName = "custom"

// Custom is the user's own colours, over those of a built-in theme.
type Custom struct {
	base string
	own  palette
}

// Roles lists what Set takes.
var Roles = []string{"base", "faint", "accent", "selection", "good", "warning", "critical", "heat"}

var colour = regexp.MustCompile(`^(#[[:xdigit:]]{6}|#[[:xdigit:]]{3}|1?\d?\d|2[0-4]\d|25[0-5])$`)

func (p *palette) roles() map[string]*string {
	return map[string]*string{"faint": &p.faint, "accent": &p.accent, "selection": &p.selection, "good": &p.good, "warning": &p.warning, "critical": &p.critical}
}

// Set takes one of the Roles.
func (c *Custom) Set(role string, values []string) error {
	switch bad := slices.IndexFunc(values, func(value string) bool { return !colour.MatchString(value) }); {
	case role == "heat" && len(values) < 2:
		return errors.New("use two colours or more, from cool to hot")
	case role != "heat" && len(values) != 1:
		return errors.New("use one value")
	case role == "base":
		if c.base = values[0]; palettes[c.base].heat == nil {
			return errors.New("choose dark, light or colorblind")
		}
	case bad >= 0:
		return fmt.Errorf(`%.20q is no colour: use "#rrggbb", or a number from 0 to 255`, values[bad])
	case role == "heat":
		c.own.heat = values
	default:
		*c.own.roles()[role] = values[0]
	}
	return nil
}

func (c *Custom) palette() palette {
	p := palettes[cmp.Or(c.base, "dark")]
	own := c.own.roles()
	for role, value := range p.roles() {
		*value = cmp.Or(*own[role], *value)
	}
	if c.own.heat != nil {
		p.heat = c.own.heat
	}
	return p
}
